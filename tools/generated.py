"""Files that a tool writes, and that lint holds to that tool's output."""

import sys
from pathlib import Path


def write_or_check(target, text, check):
    if not check:
        target.write_text(text, "ascii", newline="\n")
    elif target.read_text("ascii") != text:
        tool = Path(sys.argv[0]).name
        sys.exit(f"{target.name} is out of date. Run tools/{tool} and commit it.")
    print(f"{target.name}: {'verified' if check else 'written'}")
