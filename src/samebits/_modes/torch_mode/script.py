"""A list of steps on named tensors, written out as one Python function."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from samebits._frameworks.torch.state import as_kernel

Script = Callable[..., Any]  # it takes the call's tensors, and gives its result or NotImplemented


@dataclasses.dataclass
class Step:
    text: str
    uses: list[str]
    makes: list[str] = dataclasses.field(default_factory=list)
    is_needed: bool = True  # even if nothing uses what it makes
    is_operator: bool = False


def compiled(inputs: list[str], steps: list[Step], constants: dict[str, Any]) -> Script:
    lines = list(_backwards(inputs, steps))[::-1]
    if any(is_operator for _, is_operator in lines):
        body = ["with as_kernel(stock=True):", *(f"  {text}" for text, _ in lines)]
    else:
        body = [text for text, _ in lines]
    names = constants | {"as_kernel": as_kernel}
    exec("\n  ".join([f"def script({', '.join(inputs)}):", *body]), names)
    script: Script = names.pop("script")
    return script


def _backwards(inputs: list[str], steps: list[Step]) -> Iterator[tuple[str, bool]]:
    """The lines that are needed, from the last. A tensor is freed after its last use."""
    used = set(inputs)
    for step in reversed(steps):
        if step.is_needed or not used.isdisjoint(step.makes):
            if step is not steps[-1] and (dead := {*step.uses, *step.makes} - used):
                yield f"del {', '.join(sorted(dead))}", False
            used.update(step.uses)
            yield step.text, step.is_operator
