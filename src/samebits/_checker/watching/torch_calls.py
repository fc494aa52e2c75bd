"""What a call of a PyTorch operator changes, whether it rounds, and how to make it again."""

import functools
from typing import Any, NamedTuple

import torch

from samebits._checker.nests import leaves_of, mapped_arrays
from samebits._frameworks.torch.operators import form_of
from samebits._frameworks.torch.state import unwatched

# With the portable operators, these round nothing.
_SELECTING_NAMES = """
    _assert_tensor_metadata _convert_indices_from_coo_to_csr _convert_indices_from_csr_to_coo
    _to_sparse _to_sparse_csc _to_sparse_csr _unique2 _unsafe_masked_index _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d adaptive_max_pool3d amax amin aminmax arange
    clamp clamp_max clamp_min cummax cummin fmax fmin fmod fractional_max_pool2d frexp hardshrink
    fractional_max_pool3d hardshrink_backward hardtanh hardtanh_backward heaviside index_copy
    kthvalue lift_fresh max max_unpool2d max_unpool3d maximum median min minimum mode nanmedian
    nextafter relu round softshrink_backward sort threshold threshold_backward topk unique_dim
    unique_consecutive upsample_nearest1d upsample_nearest2d upsample_nearest3d
    abs ceil floor neg sign trunc
    adaptive_max_pool2d copysign isin max_pool2d_with_indices max_pool3d_with_indices sgn signbit
"""
_SELECTING = frozenset(_SELECTING_NAMES.split())
_SCATTERS = (
    "index_put",
    "_index_put_impl",
    "_unsafe_index_put",
    "scatter",
    "scatter_reduce",
    "put",
)


class Signature(NamedTuple):
    written: tuple[tuple[int, str], ...]  # each argument that it changes, by position and name
    outs: tuple[str, ...]


@functools.cache
def signature_of(operator: Any) -> Signature:
    # Batch normalisation does not declare that it updates its statistics.
    updates = "batch_norm" in operator.name() and "backward" not in operator.name()
    written = tuple(
        (position, a.name)
        for position, a in enumerate(operator._schema.arguments)
        if (a.alias_info and a.alias_info.is_write) or (updates and a.name.startswith("running_"))
    )
    return Signature(written, form_of(operator).outs)


def written_by(operator: Any, args: Any, kwargs: Any) -> list[Any]:
    written = [
        args[k] if k < len(args) else kwargs.get(name) for k, name in signature_of(operator).written
    ]
    if "batch_norm" in operator.name() and len(args) == 8 and args[5] is False:
        return []
    return [x for _, x in leaves_of(written) if isinstance(x, torch.Tensor)]


def storage_of(x: Any) -> Any:
    return (
        x.untyped_storage()
        if isinstance(x, torch.Tensor) and x.layout is torch.strided and not x.is_nested
        else None
    )


def with_copies(operator: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """The arguments, with copies of all that share memory with what the operator changes."""
    if not (written := written_by(operator, args, kwargs)):
        return args, kwargs
    changed = {id(storage_of(x) if storage_of(x) is not None else x) for x in written}

    def copied(x: Any) -> Any:
        return x.detach().clone() if id(x) in changed or id(storage_of(x)) in changed else x

    with unwatched():
        copies: tuple[Any, Any] = mapped_arrays(copied, (args, kwargs))
    return copies


def listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple | list) else [results]


def again(operator: Any, *args: Any, **kwargs: Any) -> list[Any]:
    args, kwargs = with_copies(operator, args, kwargs)
    with torch.no_grad():
        return listed(operator(*args, **kwargs))


def rounds(name: str, args: Any, kwargs: Any) -> bool:
    if name == "_to_copy":
        wanted = kwargs.get("dtype") or args[0].dtype
        return bool(
            wanted.is_floating_point
            and args[0].is_floating_point()
            and wanted is not args[0].dtype
            and wanted.itemsize <= args[0].dtype.itemsize
        )
    if name in ("amax", "amin", "max", "min"):  # as a reduction, it can miss elements
        return args[0].layout is torch.strided and not any(map(torch.is_tensor, args[1:]))
    if name in _SCATTERS:
        return any(
            x is True or x in ("add", "multiply", "sum", "mean", "prod")
            for x in (*args[3:5], kwargs.get("reduce"))
            if isinstance(x, bool | str)
        )
    return name.removeprefix("_foreach_") not in _SELECTING
