"""The memory behind an array of any library, and a digest that equal bytes share everywhere."""

import ctypes
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from samebits._arrays import HostArray
from samebits._checker import array_ops as ops
from samebits._checker.trees import is_dense
from samebits._primitives.sparse.formats import is_sparse

# Long contents are folded into this many sums of words. A prime, so that no usual stride fits it.
COLUMNS = 4093
ROWS = 1 << 13  # at a time, since PyTorch widens them all before it adds


class Memory(NamedTuple):
    """A PyTorch storage, or the array that all its views share."""

    owner: Any
    size: int
    is_fixed: bool = False  # nothing can write to it


def values_of(x: Any) -> Any:
    """The dense array that holds a sparse matrix's values, or None if there is no such one."""
    if not is_sparse(x):
        return x
    if ops.is_tensor(x):
        from samebits._frameworks.torch.watching import sparse_values

        return sparse_values(x)
    data = getattr(x, "data", None)
    return data if hasattr(data, "dtype") else None


def memory_of(x: Any) -> Memory | None:
    """None for what has no bytes to read, such as a meta tensor or a tracer."""
    if ops.is_tensor(x):
        from samebits._frameworks.torch.watching import readable_storage

        storage = readable_storage(x)
        return None if storage is None else Memory(storage, storage.nbytes())
    if hasattr(type(x), "is_deleted"):
        readable = isinstance(x.dtype, np.dtype) and not x.is_deleted()
        return Memory(x, x.nbytes, is_fixed=True) if readable else None
    if not hasattr(x, "flags") or x.dtype.hasobject:
        return None
    owner = link = x
    while (link := getattr(link, "base", None)) is not None:
        owner = link if hasattr(link, "flags") else owner
    is_file = isinstance(owner, np.memmap) and not owner.flags.writeable
    return Memory(owner, owner.nbytes, is_file)


def digest_of(memory: Memory) -> int:
    owner = memory.owner
    if isinstance(owner, np.memmap) and memory.is_fixed:  # it may be larger than all memory
        return id(owner)
    if hasattr(owner, "dtype"):
        return _folded(_bytes_of(on_host(owner).ravel("K")))
    if owner.device.type == "cpu":  # Tensor.numpy would forbid resizing it
        window = (ctypes.c_char * memory.size).from_address(owner.data_ptr())
        return _folded(np.frombuffer(memoryview(window), np.uint8))
    from samebits._frameworks.torch.state import unwatched
    from samebits._frameworks.torch.tensors import bytes_in

    with unwatched():
        return _folded(bytes_in(owner))


def digest_of_elements(values: Any) -> int:
    """As the memory of a copy of this NumPy array would give."""
    return _folded(_bytes_of(values.ravel()))


def on_host(x: Any) -> Any:
    """A plain NumPy array of any type."""
    if ops.is_tensor(x):
        from samebits._frameworks.torch.state import unwatched

        with unwatched():
            x = x.detach().clone().resolve_conj()
            return x.cpu().numpy() if x.is_complex() else ops.host(x)
    return np.asarray(x.get(order="A") if _is_cupy(x) else x)


def _is_cupy(x: Any) -> bool:
    return hasattr(x, "flags") and hasattr(x, "get")


def _bytes_of(flat: HostArray) -> Any:
    if flat.dtype.kind == "f" and flat.itemsize > 8:  # its padding is arbitrary
        flat = flat.astype(np.float64)
    return np.ascontiguousarray(flat).view(np.uint8)


def _folded(data: Any) -> int:
    """One pass over the bytes, on their own device."""
    xp, whole = ops.xp_of(data), len(data) // (4 * COLUMNS) * (4 * COLUMNS)
    kept = data[whole:]
    if whole:
        # Wide sums, so that changes to sign bits and exponents do not cancel by wrapping.
        rows = data[:whole].view(xp.int32).reshape(-1, COLUMNS)
        sums: Any = sum(
            rows[k : k + ROWS].sum(0, dtype=xp.int64) for k in range(0, len(rows), ROWS)
        )
        kept = xp.concatenate([kept, sums.view(xp.uint8)])
    return hash((len(data), (kept if xp is np else kept.cpu().numpy()).tobytes()))


def with_memory(values: Iterable[Any]) -> list[tuple[Any, Memory]]:
    """The arrays among these that have any, and the values of sparse matrices."""
    arrays = (
        values_of(x)
        for x in values
        if not isinstance(x, np.generic) and (is_dense(x) or is_sparse(x))
    )
    pairs = ((x, memory_of(x)) for x in arrays if x is not None)
    return [(x, memory) for x, memory in pairs if memory and memory.size]


def shares_memory(x: Any, others: Iterable[Any]) -> bool:
    owners = {id(memory.owner) for _, memory in with_memory(others)}
    return any(id(memory.owner) in owners for _, memory in with_memory([x]))
