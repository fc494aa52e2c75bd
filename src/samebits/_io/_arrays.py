"""Arrays in their own types, for judging: .npy, .safetensors and sparse matrices."""

import os
from typing import Any

import numpy as np

from samebits._core.dtypes import BY_NAME, BY_NUMPY
from samebits._io._files import FileFormatError, Kind, Malformed, opened
from samebits._io._npy import read_npy
from samebits._io._read import read_matrix

_SAFETENSORS_TYPES = {"BF16": "bfloat16", "BOOL": "bool"} | {
    f"{letter}{bits}": f"{kind}{bits}"
    for letter, kind in (("F", "float"), ("I", "int"), ("U", "uint"))
    for bits in (8, 16, 32, 64)
}


def file_and_tensor(name: str) -> tuple[str, str]:
    """The two parts of FILE:TENSOR. The second is empty for a plain file's name."""
    if os.path.exists(name) or ":" not in name:
        return name, ""
    path, _, tensor = name.rpartition(":")
    return path, tensor


def read_array(name: str) -> Any:
    """FILE:TENSOR picks from a .safetensors file. Text gives a float64 COO matrix."""
    path, tensor = file_and_tensor(name)
    with open(path, "rb") as stream:
        head = stream.read(9)
    if head[8:] == b"{" and head[4:8] == bytes(4):  # the length of a JSON header, and its start
        return _read_safetensors(path, tensor)
    if tensor:
        raise FileFormatError(
            f"{path}: only a .safetensors file holds named tensors. Leave out :{tensor}."
        )
    with opened(path) as (stream, kind):
        if kind is Kind.NPY:
            array = read_npy(stream)
            array = array.astype(array.dtype.newbyteorder("="), copy=False)
            if array.dtype not in BY_NUMPY:
                advice = (
                    "Save bfloat16 as .safetensors"
                    if array.dtype.kind == "V"
                    else "Save floats or integers"
                )
                raise Malformed(
                    f"the array has the type {array.dtype}, which is not a kind of real number "
                    f"that we read. {advice}."
                )
            return array
    return read_matrix(path)


def _read_safetensors(path: str, wanted: str) -> Any:
    import safetensors

    try:
        with open(path, "rb") as stream:
            tensors = dict(safetensors.deserialize(stream.read()))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise FileFormatError(
            f"{path}: the .safetensors file is damaged ({error}). Copy it or save it again."
        ) from None
    if wanted not in tensors and (wanted or len(tensors) != 1):
        names = ", ".join(sorted(tensors)[:8]) + ", ..." * (len(tensors) > 8)
        raise FileFormatError(
            f"{path}: it holds {len(tensors)} tensors ({names}). Name one of them, as {path}:NAME."
        )
    tensor = tensors[wanted or next(iter(tensors))]
    if (dtype := BY_NAME.get(_SAFETENSORS_TYPES.get(tensor["dtype"], ""))) is None:
        raise FileFormatError(
            f"{path}: the tensor has the type {tensor['dtype']}, which we do not read. Save it in "
            "16 bits or more."
        )
    try:
        return np.frombuffer(tensor["data"], dtype.numpy).reshape(tensor["shape"])
    except ValueError as error:
        raise FileFormatError(f"{path}: no array has its shape ({error}). Save it again.") from None
