"""Sends each operator to its replacement, lets it pass if it is portable, or refuses it."""

import functools
from types import ModuleType as Session
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _get_current_dispatch_mode_stack,
    _pop_mode,
    _push_mode,
)

from samebits._modes.torch_mode.foreach import FOREACH, for_each
from samebits._modes.torch_mode.portable import COALESCING, PORTABLE
from samebits._modes.torch_mode.tables import COMPOSITES, DENSE, FUSED, SPARSE, Stock

_TYPED_BY_OUT = ("arange", "cumsum", "linspace", "mean", "nansum", "normal", "rand", "randn", "sum")
_PLAIN = (torch.Tensor, torch.nn.Parameter)


class _Form(NamedTuple):
    name: str  # of the functional form
    in_place: bool
    outs: tuple[str, ...]
    portable: bool
    coalesces: bool
    composite: bool
    draws: bool


@functools.cache
def form_of(operator: Any) -> _Form:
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
        name in COALESCING and not in_place,
        composite,
        torch.Tag.nondeterministic_seeded in operator.tags,
    )


_REAL, _UNSERVED, _SPARSE, _META = 1, 2, 4, 8


@functools.cache
def _traits_of_type(dtype: Any) -> int:
    """Complex numbers and 8-bit floats are not served."""
    if dtype.is_complex or (dtype.is_floating_point and dtype.itemsize == 1):
        return _REAL | _UNSERVED
    return _REAL if dtype.is_floating_point else 0


def _traits(values: Any) -> int:
    traits = 0
    for value in values:
        kind = type(value)
        if isinstance(value, torch.Tensor):
            traits |= _traits_of_type(value.dtype) | _META * value.is_meta
            traits |= _SPARSE * (value.layout is not torch.strided or value.is_nested)
        elif kind is float or kind is complex:
            traits |= _REAL | _UNSERVED * (kind is complex)
        elif kind is list or kind is tuple:
            traits |= _traits(value)
        elif kind is torch.dtype:
            traits |= _traits_of_type(value)
        elif kind is torch.device:
            traits |= _META * (value.type == "meta")
    return traits


def _has_duplicates(x: Any) -> bool:
    return bool(getattr(x, "is_sparse", False) and x.is_floating_point() and not x.is_coalesced())


class Mode(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, sessions: list[Session], inherited: list[Session] | None = None) -> None:
        super().__init__()
        self.sessions = sessions  # of this thread's open blocks, innermost last
        self.inherited = [] if inherited is None else inherited  # of the thread that started it

    @property
    def session(self) -> Session | None:
        return next(iter(self.sessions[-1:] or self.inherited[-1:]), None)

    # The base class would also save and restore flags that all threads share.

    def __enter__(self) -> "Mode":
        _push_mode(self)
        return self

    def __exit__(self, *_: Any) -> None:
        _pop_mode()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled under the mode, and that guard slows every call

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        form, kwargs = form_of(operator), kwargs or {}
        if (form.portable and not (form.coalesces and _has_duplicates(args[0]))) or not (
            session := self.session
        ):
            return operator(*args, **kwargs)
        if types and any(kind not in _PLAIN for kind in types):
            return NotImplemented  # the subclass goes first, and its own operators come back here
        if form.portable:
            return operator(SPARSE["_coalesce"].function(args[0]), *args[1:], **kwargs)
        traits = _traits((*args, *kwargs.values()))
        if traits & _META:
            return operator(*args, **kwargs)
        if form.composite:  # autograd takes these apart before we see them, but for inference mode
            ours = COMPOSITES.get(operator.name().removeprefix("aten::"))
            with self:
                return ours(*args, **kwargs) if ours else decomposed(operator, *args, **kwargs)
        if form.name in FOREACH:
            with _NoGradients():
                return for_each(self, form.name, form.in_place, args, kwargs)

        if form.name in FUSED and form.in_place:
            with _NoGradients(), self:
                return FUSED[form.name](*args, **kwargs)

        replacement = (SPARSE if traits & _SPARSE else DENSE).get(form.name)
        if replacement and (traits & _REAL or replacement.integers_too) and not traits & _UNSERVED:
            options = {name: value for name, value in kwargs.items() if name not in form.outs}
            if form.outs and form.name in _TYPED_BY_OUT:
                options["dtype"] = options.get("dtype") or kwargs[form.outs[0]].dtype
            with _NoGradients():
                result = replacement.function(*args, **options)
                if result is not NotImplemented:
                    session.note_replaced()
                    if isinstance(result, Stock):
                        return operator(*(result.arguments or args), **kwargs)
                    return _delivered(result, form, args, kwargs)
        if traits & _REAL or form.draws:
            session.unsupported(str(operator))
            return operator(*args, **kwargs)
        result = operator(*args, **kwargs)
        if _traits([result]) & _REAL:
            session.unsupported(str(operator))
        return result


class _NoGradients:
    """Quicker than torch.no_grad."""

    def __enter__(self) -> None:
        self._before = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()
        torch._C._set_grad_enabled(False)
        torch._C._set_fwd_grad_enabled(False)

    def __exit__(self, *_: Any) -> None:
        torch._C._set_grad_enabled(self._before[0])
        torch._C._set_fwd_grad_enabled(self._before[1])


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


def active_mode() -> Mode | None:
    modes = _get_current_dispatch_mode_stack()
    return next((mode for mode in modes if isinstance(mode, Mode) and mode.session), None)


def decomposed(operator: Any, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's own way of running a composite."""
    return operator._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
