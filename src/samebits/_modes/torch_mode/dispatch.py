"""Sends each operator to its replacement, lets it pass if it is portable, or refuses it."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from samebits._modes.session import Session
from samebits._modes.torch_mode.portable import PORTABLE
from samebits._modes.torch_mode.tables import COMPOSITES, DENSE, SPARSE, Stock

FOREACH = (
    "abs",
    "add",
    "addcdiv",
    "addcmul",
    "clamp_max",
    "clamp_min",
    "copy",
    "div",
    "exp",
    "lerp",
    "log",
    "max",
    "maximum",
    "minimum",
    "mul",
    "neg",
    "norm",
    "pow",
    "reciprocal",
    "rsqrt",
    "sign",
    "sqrt",
    "sub",
    "zero",
)
_FOREACH_NAMES = frozenset(f"_foreach_{name}" for name in FOREACH)
_PLAIN = (torch.Tensor, torch.nn.Parameter)


class _Form(NamedTuple):
    name: str  # of the functional form
    in_place: bool
    outs: tuple[str, ...]
    portable: bool
    composite: bool
    draws: bool


@functools.cache
def _form_of(operator: Any) -> _Form:
    space, _, name = operator._schema.name.partition("::")
    in_place = name.endswith("_") and not name.endswith("__")
    name = name.removesuffix("_") if in_place and name not in DENSE else name
    name = name if space == "aten" else f"{space}::{name}"
    arguments = operator._schema.arguments
    outs = tuple(
        a.name for a in arguments if a.kwarg_only and a.alias_info and a.alias_info.is_write
    )
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    known = torch._C._dispatch_has_kernel(operator.name())
    composite = known and has_kernel("CompositeImplicitAutograd") and not has_kernel("CPU")
    portable = (
        name in PORTABLE
        or space == "profiler"
        or (operator.is_view and space == "aten" and not composite)
    )
    return _Form(
        name,
        in_place,
        outs,
        portable,
        composite,
        torch.Tag.nondeterministic_seeded in operator.tags,
    )


def _leaves(values: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from value
        else:
            yield value


def _is_real(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        value = value.dtype
    if isinstance(value, torch.dtype):
        return bool(value.is_floating_point or value.is_complex)
    return isinstance(value, float | complex)


class Mode(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, sessions: list[Session]) -> None:
        super().__init__()
        self.sessions = sessions  # of the blocks that are open, innermost last

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled under the mode, and that guard slows every call

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        form, kwargs = _form_of(operator), kwargs or {}
        if form.portable or not (innermost := self.sessions[-1:]):
            return operator(*args, **kwargs)
        if any(kind not in _PLAIN for kind in types):
            return NotImplemented  # the subclass goes first, and its own operators come back here
        values = list(_leaves((*args, *kwargs.values())))
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        if any(x.is_meta for x in tensors) or kwargs.get("device") == torch.device("meta"):
            return operator(*args, **kwargs)
        # Autograd takes composites apart before we see them, except in inference mode.
        if form.composite or form.name in _FOREACH_NAMES:
            with self:
                return self._take_apart(operator, form, args, kwargs)

        real = any(map(_is_real, values))
        dense = all(x.layout is torch.strided and not x.is_nested for x in tensors)
        replacement = (DENSE if dense else SPARSE).get(form.name)
        if replacement and (real or replacement.integers_too) and all(map(_is_served, values)):
            options = {name: value for name, value in kwargs.items() if name not in form.outs}
            with _NoGradients():
                result = replacement.function(*args, **options)
                if isinstance(result, Stock):
                    innermost[0].note_replaced()
                    return operator(*(result.arguments or args), **kwargs)
                if result is not NotImplemented:
                    innermost[0].note_replaced()
                    return _delivered(result, form, args, kwargs)
        if real or form.draws:
            innermost[0].unsupported(str(operator))
            return operator(*args, **kwargs)
        result = operator(*args, **kwargs)
        if any(map(_is_real, _leaves([result]))):
            innermost[0].unsupported(str(operator))
        return result

    def _take_apart(self, operator: Any, form: _Form, args: Any, kwargs: Any) -> Any:
        if form.composite:
            if ours := COMPOSITES.get(operator.name().removeprefix("aten::")):
                return ours(*args, **kwargs)
            return decomposed(operator, *args, **kwargs)
        return _for_each(form, args, kwargs)


class _NoGradients:
    """Quicker than torch.no_grad."""

    def __enter__(self) -> None:
        self._before = torch.is_grad_enabled()
        torch._C._set_grad_enabled(False)

    def __exit__(self, *_: Any) -> None:
        torch._C._set_grad_enabled(self._before)


def _is_served(value: Any) -> bool:
    """Complex and 8-bit floats are not."""
    if isinstance(value, torch.Tensor):
        value = value.dtype
    if isinstance(value, torch.dtype):
        return not value.is_complex and not (value.is_floating_point and value.itemsize == 1)
    return not isinstance(value, complex)


def _delivered(result: Any, form: _Form, args: Any, kwargs: Any) -> Any:
    if not (form.in_place or form.outs):
        return result
    targets = [args[0]] if form.in_place else [kwargs[name] for name in form.outs]
    for target, value in zip(
        targets, result if isinstance(result, tuple) else [result], strict=True
    ):
        if not torch.can_cast(value.dtype, target.dtype):
            raise RuntimeError(
                f"{form.name} gives {value.dtype}, which can't be cast to {target.dtype}."
            )
        if form.outs and target.shape != value.shape:
            target.resize_(value.shape)
        if target.shape != value.shape:
            raise RuntimeError(
                f"{form.name} gives shape {tuple(value.shape)}, "
                f"which doesn't match its output's {tuple(target.shape)}."
            )
        target.copy_(value)
    return targets[0] if len(targets) == 1 else tuple(targets)


def _for_each(form: _Form, args: Any, kwargs: Any) -> Any:
    """One tensor at a time, as an optimiser does by default on the CPU."""
    name = form.name.removeprefix("_foreach_")
    name = {"maximum": "clamp_min", "minimum": "clamp_max"}.get(name, name)
    count = next(len(x) for x in args if isinstance(x, list | tuple))
    if name.startswith("addc") and len(args) == 4 and isinstance(args[3], torch.Tensor):
        args = (*args[:3], args[3].tolist())
    method = (
        getattr(torch.Tensor, f"{name}_")
        if form.in_place
        else torch.linalg.vector_norm
        if name == "norm"
        else getattr(torch, name)
    )
    results = []
    for k in range(count):
        own, options = [x[k] if isinstance(x, list | tuple) else x for x in args], dict(kwargs)
        if name.startswith("addc") and len(own) == 4:
            options["value"] = own.pop()
        if name == "norm" and len(own) == 3:
            options["dtype"] = own.pop()
        results.append(method(*own, **options))
    if not form.in_place:
        return results
    torch.autograd.graph.increment_version([x for x in args[0] if not x.is_inference()])
    return None


def active_mode() -> Mode | None:
    modes = _get_current_dispatch_mode_stack()
    return next((mode for mode in modes if isinstance(mode, Mode) and mode.sessions), None)


def decomposed(operator: Any, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's own way of running a composite."""
    return operator._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
