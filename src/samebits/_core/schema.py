"""The constants and structs that Python shares with the kernels, read from the kernels' source.

It understands enums, `constexpr` integers, and structs without padding whose members are numbers,
structs or arrays of those. A name is looked for in the given file, and then in what that includes.
"""

import functools
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

KERNELS = Path(__file__).parents[1] / "_kernels"

Fields = dict[str, Any]  # by name; a struct is another such dict, and an array a sequence
_NUMBERS = {"i64": "q", "u64": "Q", "i64*": "Q", "int": "i", "double": "d", "Real": "d"}


@functools.cache
def _read(file: str) -> tuple[dict[str, Any], list[str]]:
    text = re.sub("//.*", "", (KERNELS / file).read_text("utf-8"))
    structs = re.findall(r"(?s)\nstruct (\w+)(?: : (\w+))? {(.*?)\n};", text)
    declared: dict[str, Any] = {name: (base, body) for name, base, body in structs}
    for names in re.findall(r"\nconstexpr (?:int|i64) (.*)", text):
        declared.update(re.findall(r"(\w+) = (\w+)[,;]", names))
    for names in re.findall(r"\nenum \w+ : int {([^}]*)", text):
        code = -1
        for name, given in re.findall(r"(\w+)(?: = (-?\d+))?", names):
            declared[name] = code = int(given or code + 1)
    return declared, re.findall('#include "(.*)"', text)


def _found(file: str, name: str) -> Iterator[Any]:
    declared, included = _read(file)
    if name in declared:
        yield declared[name]
    for header in included:
        yield from _found(header, name)


def constant(file: str, name: str) -> int:
    is_number = name[0] in "-0123456789"
    return int(name, 0) if is_number else constant(file, str(next(_found(file, name))))


def constants(file: str, *names: str) -> list[int]:
    return [constant(file, name) for name in names]


def members(file: str, name: str) -> Iterator[tuple[str, str, int, int]]:
    """Each one's type, name, length (0 unless it is an array) and default."""
    base, body = next(_found(file, name))
    yield from members(file, base) if base else ()
    for kind, names in re.findall(r"\n  (?!static|using)(\w+\*?) ([][\w, =]+);", body):
        for member, *numbers in re.findall(r"(\w+)(?:\[(\w+)])?(?: = (\w+))?", names):
            length, default = (constant(file, number or "0") for number in numbers)
            yield kind, member, length, default


@functools.cache
class _Packer:
    def __init__(self, file: str, name: str) -> None:
        self._defaults: Fields = {}
        self._compound, codes = [], "="
        for kind, member, length, default in members(file, name):
            code, self._defaults[member] = _NUMBERS.get(kind), default
            if length or not code:
                each: Any = struct.Struct(f"={code}") if code else _Packer(file, kind)
                self._compound.append((member, each.pack, length))
                code, self._defaults[member] = f"{each.size * (length or 1)}s", {}
            codes += code
        self._format, self.size = struct.Struct(codes), struct.calcsize(codes)

    def pack(self, fields: Fields) -> bytes:
        values = self._defaults | fields  # an unknown name makes one too many
        for member, pack, length in self._compound:
            value = values[member]
            if 0 < length < len(value):
                raise ValueError(f"{member} has room for {length} entries, not {len(value)}.")
            values[member] = b"".join(map(pack, value)) if length else pack(value)
        return self._format.pack(*values.values())


class Struct(NamedTuple):
    """A kernel's parameters. Calling it sets fields; the rest take their defaults, or zero."""

    file: str
    name: str
    fields: Fields = {}  # noqa: RUF012 (never changed)

    def __call__(self, **fields: Any) -> "Struct":
        return Struct(self.file, self.name, self.fields | fields)

    def pack(self, **fields: Any) -> bytes:
        return _Packer(self.file, self.name).pack(self.fields | fields)
