"""Compiles the kernels' source with NVRTC, and keeps the results on disk."""

import contextlib
import functools
import hashlib
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from samebits._core.dtypes import BY_NAME
from samebits._core.errors import DeviceError
from samebits._core.schema import KERNELS
from samebits._plans.cuda.families import FAMILIES
from samebits._plans.work.codes import NO_TYPE
from samebits._plans.work.evaluation import FUNCTIONS

INSTALL_ADVICE = (
    "Install samebits with its cuda12 or cuda13 extra, whichever matches your other GPU packages."
)

# Contraction, flushing and approximate division would each change bits.
OPTIONS = (
    "--std=c++17",
    "--fmad=false",
    "--ftz=false",
    "--prec-div=true",
    "--prec-sqrt=true",
    "--device-int128",
    "--device-as-default-execution-space",
)


class Module(NamedTuple):
    """Kernels that are compiled and checked together. `element` is a float type or "any"."""

    family: str
    element: str = "any"
    formula: str = ""  # the expression that a module of that family computes

    @property
    def source(self) -> Path:
        return KERNELS / "cuda" / f"{FAMILIES[self.family].stem}.cu"

    @property
    def text(self) -> str:
        """What the compiler is given: the macros, the functions and then the source."""
        family, element = FAMILIES[self.family], BY_NAME.get(self.element)
        macros = {"SB_ELEMENT": element.code if element else NO_TYPE, **family.macros(element)}
        text = "".join(f"#define {name} {value}\n" for name, value in macros.items())
        if self.formula:
            operands = 1 + max(map(int, re.findall(r"x\[(\d)\]", self.formula)))
            text += f"#define SB_FORMULA {self.formula}\n#define SB_OPERANDS {operands}\n"
        functions = family.functions or [f for f in FUNCTIONS if f"f.{f}(" in self.formula]
        return text + listing(functions) + f'#include "cuda/{self.source.name}"\n'


def listing(functions: Sequence[str]) -> str:
    """C++ that includes these functions and lists them, as CMakeLists.txt does for the CPU."""
    includes = "".join(f'#include "arith/functions/each/{name}.h"\n' for name in functions)
    entries = (f"X({name}, {''.join(map(str.capitalize, name.split('_')))})" for name in functions)
    return f"{includes}#define SB_EACH_FUNCTION(X) {' '.join(entries)}\n"


def all_modules() -> list[Module]:
    return [Module(name, element) for name in FAMILIES for element in FAMILIES[name].elements]


@functools.cache
def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as error:
        raise DeviceError(
            f"The CUDA compiler NVRTC did not load: {error}. {INSTALL_ADVICE}"
        ) from None
    return nvrtc


def _call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status:
        raise DeviceError(f"{function.__name__} failed with {status.name}. {INSTALL_ADVICE}")
    return results[0] if results else None


def compile_module(module: Module, architecture: int) -> bytes:
    """Machine code for sm_<architecture>, or PTX for a GPU that is newer than the compiler."""
    nvrtc = _nvrtc()
    known = _call(nvrtc.nvrtcGetSupportedArchs)
    usable = [candidate for candidate in known if candidate <= architecture]
    if not usable:
        raise DeviceError(
            f"This GPU is sm_{architecture}, and the installed NVRTC starts at sm_{min(known)}. "
            "Use the cuda12 extra, or a newer GPU."
        )
    kind, target = ("CUBIN", "sm") if architecture in known else ("PTX", "compute")
    options = [*OPTIONS, f"-I{KERNELS}", f"-arch={target}_{max(usable)}"]
    program = _call(nvrtc.nvrtcCreateProgram, module.text.encode(), b"module.cu", 0, [], [])

    def fetch(what: str) -> bytes:
        data = bytearray(_call(getattr(nvrtc, f"nvrtcGet{what}Size"), program))
        _call(getattr(nvrtc, f"nvrtcGet{what}"), program, data)
        return bytes(data)

    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [*map(os.fsencode, options)])
        if status:
            log = fetch("ProgramLog").decode(errors="replace").rstrip("\0")
            raise DeviceError(f"NVRTC could not compile {module.family}. {INSTALL_ADVICE}\n{log}")
        return fetch(kind)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def compiler_name() -> str:
    return "nvrtc {}.{}".format(*_nvrtc().nvrtcVersion()[1:])


@functools.cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for folder in ("arith", "jobs", "cuda"):
        for path in sorted((KERNELS / folder).rglob("*.*")):
            digest.update(path.name.encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()


class CacheEntry:
    """One compiled module on disk. A cache that cannot be read or written only costs time."""

    def __init__(self, module: Module, target: str) -> None:
        key = repr((_source_digest(), OPTIONS, module.text, target))
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        folder = Path(os.environ.get("SAMEBITS_CACHE_DIR") or Path(home, "samebits"))
        digest = hashlib.sha256(key.encode()).hexdigest()[:32]
        self.path = folder / f"{module.family}-{module.element}-{digest}.bin"

    def read(self) -> bytes | None:
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        checksum, image = stored[:32], stored[32:]
        return image if hashlib.sha256(image).digest() == checksum else None

    def take(self) -> bytes | None:
        image = self.read()
        with contextlib.suppress(OSError):
            self.path.unlink()
        return image

    def write(self, image: bytes) -> None:
        with contextlib.suppress(OSError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
                draft = Path(folder, self.path.name)
                draft.write_bytes(hashlib.sha256(image).digest() + image)
                draft.replace(self.path)
