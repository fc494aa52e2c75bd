"""Reads the subscripts of einsum, in both of NumPy's forms."""

import operator
import string
from collections.abc import Sequence
from typing import Any

Labels = list[str]  # one for each axis; those of "..." are "-1", "-2", ..., counted from its end

LETTERS = string.ascii_uppercase + string.ascii_lowercase


def with_text(arguments: Sequence[Any]) -> tuple[str, list[Any]]:
    """The subscripts as text, and the operands, also from (x, [0, 1], y, [1, ...], [0])."""
    if arguments and isinstance(arguments[0], str):
        return arguments[0], list(arguments[1:])
    if len(arguments) < 2:
        raise ValueError("einsum() needs subscripts and operands, as in einsum('ij,j->i', a, x).")
    text = ",".join(map(_spelled, arguments[1::2]))
    if len(arguments) % 2:
        text += f"->{_spelled(arguments[-1])}"
    return text, list(arguments[:-1:2])


def _spelled(numbers: Any) -> str:
    try:
        if all(k is ... or 0 <= operator.index(k) < len(LETTERS) for k in numbers):
            return "".join("..." if k is ... else LETTERS[k] for k in numbers)
    except TypeError:
        pass
    raise ValueError(
        f"einsum() takes a list of subscripts from 0 to 51, or ..., after each operand, not "
        f"{numbers!r}. Or put the subscripts first, as text."
    )


def parsed(text: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    """The labels of each operand, and of the result."""
    given, arrow, wanted = text.replace(" ", "").partition("->")
    if len(terms := given.split(",")) != len(ranks):
        raise ValueError(
            f"einsum() got {len(ranks)} operands, and {text!r} has subscripts for {len(terms)}."
        )
    inputs = [_labels(term, rank) for term, rank in zip(terms, ranks, strict=True)]
    every = [label for labels in inputs for label in labels]
    spread = len({label for label in every if label not in LETTERS})
    if not arrow:
        wanted = "..." + "".join(k for k in LETTERS if every.count(k) == 1)
    if spread and "..." not in wanted:
        raise ValueError(
            f"einsum() needs '...' after the arrow of {text!r}, for the axes it hides."
        )
    output = _labels(wanted, len(wanted.replace("...", "")) + spread)
    for label in output:
        if label not in every or output.count(label) > 1:
            fault = "comes twice" if label in every else "belongs to no operand"
            raise ValueError(f"einsum() got {text!r}, in whose result {label!r} {fault}.")
    return inputs, output


def _labels(term: str, rank: int) -> Labels:
    before, dots, after = term.partition("...")
    if strays := set(before + after) - set(LETTERS):
        raise ValueError(
            f"einsum() takes letters and one '...' as subscripts, and {term!r} has {min(strays)!r}."
        )
    hidden = rank - len(before + after)
    if hidden < 0 or (hidden and not dots):
        raise ValueError(
            f"einsum() got the subscripts {term!r} for an operand of {rank} axes. Give each axis a "
            "letter, or write '...' for the rest."
        )
    return [*before, *map(str, range(-hidden, 0)), *after]
