"""What PyTorch's dispatcher knows of its operators, and how to call one beneath a dispatch key."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.overrides import has_torch_function

from samebits._frameworks.patches import around, patched

Operator = Any  # one overload, such as torch.ops.aten.add.Tensor

_Key = torch._C.DispatchKey
_key_named, _name_of_key = torch._C._dispatch_key_parse, torch._C._dispatch_key_name

all_names = torch._C._dispatch_get_all_op_names  # such as "aten::add.Tensor"


class Form(NamedTuple):
    name: str  # of the functional form: "add" for add_ and add.out, and "mylib::f" outside aten
    in_place: bool
    outs: tuple[str, ...]
    is_view: bool
    composite: bool  # PyTorch takes it apart above autograd
    draws: bool


def operator_named(name: str) -> Operator:
    space, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, space), packet), overload or "default")


def is_defined(name: str) -> bool:
    """TorchScript's own operators, for one, are not in the dispatcher."""
    return bool(torch._C._dispatch_has_kernel(name))


def has_kernel(name: str, *keys: str) -> bool:
    return is_defined(name) and any(
        torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in keys
    )


def is_composite(name: str) -> bool:
    return has_kernel(name, "CompositeImplicitAutograd") and not has_kernel(name, "CPU")


def copies_a_view(operator: Operator) -> bool:
    return torch.Tag.view_copy in operator.tags


def is_generated(operator: Operator) -> bool:
    """Whether it only calls another form of itself."""
    return torch.Tag.generated in operator.tags


@functools.cache
def form_of(operator: Operator) -> Form:
    space, _, name = operator._schema.name.partition("::")
    in_place = name.endswith("_") and not name.endswith("__")
    name = name.removesuffix("_") if in_place else name
    composite = is_composite(operator.name())
    return Form(
        name if space == "aten" else f"{space}::{name}",
        in_place,
        tuple(a.name for a in operator._schema.arguments if a.kwarg_only and _is_written(a)),
        operator.is_view and space == "aten" and not composite,
        composite,
        torch.Tag.nondeterministic_seeded in operator.tags,
    )


def _is_written(argument: Any) -> bool:
    return bool(argument.alias_info and argument.alias_info.is_write)


@functools.cache
def _written(operator: Operator) -> tuple[tuple[int, str], ...]:
    # Batch normalisation does not declare that it updates its statistics.
    updates = "batch_norm" in operator.name() and "backward" not in operator.name()
    return tuple(
        (position, a.name)
        for position, a in enumerate(operator._schema.arguments)
        if _is_written(a) or (updates and a.name.startswith("running_"))
    )


def written_by(operator: Operator, args: Any, kwargs: Any) -> list[Any]:
    """The tensors that this call changes."""
    if "batch_norm" in operator.name() and len(args) == 8 and args[5] is False:
        return []
    return tensors_in(
        [args[k] if k < len(args) else kwargs.get(name) for k, name in _written(operator)]
    )


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [x for item in value for x in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def storage_of(x: Any) -> Any:
    dense = isinstance(x, torch.Tensor) and x.layout is torch.strided and not x.is_nested
    return x.untyped_storage() if dense else None


_CPU = torch._C.DispatchKeySet(_Key.CPU)


def decomposed(operator: Operator, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's own way of running a composite, on any device: it is also the CPU's kernel."""
    args = with_tensors_for_numbers(operator, args)
    return operator._handle.redispatch_boxed(_CPU, *args, **kwargs)


def around_decompositions(outer: Callable[..., Any]) -> contextlib.AbstractContextManager[None]:
    return patched(torch._ops.OpOverload, "decompose", around(outer))


def run_past_cpu_autocast(operator: Operator, keys: Any, args: Any, kwargs: Any) -> Any:
    """As if it had no rule. The operators that it calls still meet theirs."""
    args = with_tensors_for_numbers(operator, args)
    return operator._handle.redispatch_boxed(keys.remove(_Key.AutocastCPU), *args, **kwargs)


def run_explicit_composite(operator: Operator, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's one kernel for all devices, where a kernel of ours stands on a device's key."""
    return _run_kernel(operator, _Key.CompositeExplicitAutograd, *args, **kwargs)


def _run_kernel(operator: Operator, key: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Only this way of calling lets a number stand for a tensor. It needs the very key on which the
    kernel was registered, and crashes on any other.
    """
    if kwargs or has_torch_function(args):  # that would begin the call again, from the top
        with torch._C.DisableTorchFunction():
            return operator._op_dk(key, *args, **kwargs)
    return operator._op_dk(key, *args)


_KINDS = {None: "", torch.strided: "", torch.sparse_coo: "Sparse", torch._mkldnn: "Mkldnn"}
_backend_calls: dict[object, Callable[..., Any]] = {}


def run_on_backend(operator: Operator, keys: Any, args: Any, kwargs: Any) -> Any:
    return backend_call(operator, keys, kwargs)(*args, **kwargs)


def backend_call(operator: Operator, keys: Any, kwargs: Any) -> Callable[..., Any]:
    """The device's own kernel. `keys` is the key set that a kernel on BackendSelect was given."""
    options = (kwargs.get("device"), kwargs.get("dtype"), kwargs.get("layout")) if kwargs else ()
    case = operator, keys.raw_repr(), options
    if (call := _backend_calls.get(case)) is None:
        call = _backend_calls[case] = _backend_call(operator, keys, options)
    return call


def _key_of_factory(device: Any = None, dtype: Any = None, layout: Any = None) -> Any:
    kind = "Quantized" if str(dtype).startswith("torch.q") else _KINDS.get(layout, "SparseCsr")
    return _key_named(kind + torch._C._dispatch_key_for_device(device.type if device else "cpu"))


def _backend_call(operator: Operator, keys: Any, options: tuple[Any, ...]) -> Callable[..., Any]:
    keys = keys.remove(_Key.BackendSelect)
    if keys.highestPriorityTypeId() == _Key.Undefined:  # a factory, which has no tensor to go by
        keys = torch._C.DispatchKeySet(_key_of_factory(*options))
    if _takes_numbers(operator):
        for key in (_name_of_key(keys.highestPriorityTypeId()), "CompositeExplicitAutograd"):
            if has_kernel(operator.name(), key):
                return functools.partial(_run_kernel, operator, _key_named(key))
    redispatch = operator._handle.redispatch_boxed

    def call(*args: Any, **kwargs: Any) -> Any:
        return redispatch(keys, *with_tensors_for_numbers(operator, args), **kwargs)

    return call


@functools.cache
def _takes_numbers(operator: Operator) -> bool:
    space, _, name = operator._schema.name.partition("::")
    return space == "aten" and bool(torch._C._should_allow_numbers_as_tensors(name))


@functools.cache
def _places_of_tensors(operator: Operator) -> tuple[int, ...]:
    arguments = operator._schema.arguments
    return tuple(k for k, a in enumerate(arguments) if str(a.type).endswith(("Tensor", "[Tensor]")))


def with_tensors_for_numbers(operator: Operator, args: Any) -> Any:
    """C++ may pass a number as a tensor. It reaches Python as a number, and only the arithmetic
    operators take it back so. For the others it becomes a tensor that promotes alike.
    """
    for k in _places_of_tensors(operator):
        if k < len(args) and isinstance(number := args[k], int | float | complex):
            widest = torch.float64 if isinstance(number, float) else None
            tensor = torch.tensor(number, dtype=widest, device="cpu")
            for other in tensors_in(args)[:1]:
                if (dtype := torch.result_type(other, number)) != torch.result_type(other, tensor):
                    tensor = tensor.to(dtype)
            args = (*args[:k], tensor, *args[k + 1 :])
    return args
