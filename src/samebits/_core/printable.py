"""Text from files and file names, made safe to show: a terminal would obey its control codes."""

import unicodedata


def printable(text: object) -> str:
    r"""On one line, with each control character spelled out, as in ``\x1b``."""
    return "".join(
        c if c.isprintable() or unicodedata.category(c) == "Zs" else repr(c)[1:-1]
        for c in str(text)
    )


def printable_lines(text: object) -> str:
    return "\n".join(map(printable, str(text).split("\n")))
