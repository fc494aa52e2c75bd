"""Write the self-test's known answers, using only the tests' exact oracles.

Each group has a file in known_answers/, with `all_rows()` and `answer(row)`.
"""

import argparse
import importlib
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from samebits._selftest.rows import DIGEST_LENGTH, GROUPS

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests" / "oracles"))

import oracle  # noqa: E402

FOLDER = ROOT / "src" / "samebits" / "_selftest" / "answers"
HEADER = "# Written by tools/make_known_answers.py. The format is described in rows.py.\n"


def answered_lines(group):
    recipes = importlib.import_module(f"known_answers.{group}")
    for row in recipes.all_rows():
        digest = oracle.fingerprint(np.asarray(recipes.answer(row)))[:DIGEST_LENGTH]
        yield replace(row, digest=digest).to_line() + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=GROUPS, help="one group instead of all")
    parser.add_argument("--check", action="store_true", help="verify the files; write nothing")
    options = parser.parse_args()

    for group in [options.only] if options.only else GROUPS:
        target, lines = FOLDER / f"{group}.txt", list(answered_lines(group))
        text = HEADER + "".join(lines)
        if not options.check:
            target.write_text(text, "ascii", newline="\n")
        elif target.read_text("ascii") != text:
            sys.exit(
                f"{target.name} is out of date. Run tools/make_known_answers.py and commit it."
            )
        print(f"{target.name}: {len(lines)} rows {'verified' if options.check else 'written'}")


if __name__ == "__main__":
    main()
