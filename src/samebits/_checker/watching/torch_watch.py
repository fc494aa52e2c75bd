"""Shows PyTorch's operators to an observer, forward and backward, and runs them as they are."""

import contextlib
import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from samebits._checker.nests import is_inexact, leaves_of
from samebits._checker.reporting.finding import Finding
from samebits._checker.reporting.verdict import Verdict
from samebits._checker.watching import torch_layer_rules  # noqa: F401 (it adds its rules)
from samebits._checker.watching.observer import Observer
from samebits._checker.watching.operation import Operation
from samebits._checker.watching.sites import OURS, Site, calling_site
from samebits._checker.watching.torch_calls import (
    again,
    listed,
    rounds,
    storage_of,
    with_copies,
    written_by,
)
from samebits._checker.watching.torch_library import TORCH
from samebits._checker.watching.torch_rules import ROWS, RULES
from samebits._frameworks.imports import watch_imports
from samebits._frameworks.patches import patched
from samebits._frameworks.torch.operators import form_of
from samebits._frameworks.torch.state import unwatched
from samebits._modes.torch_mode.dispatch import is_portable
from samebits._modes.torch_mode.foreach import arguments_of_each

MOST_NODES = 20_000  # of autograd, whose forward lines are remembered

_COMPILED = {
    "torch._inductor.output_code": ("CompiledFxGraph", "__call__", "a graph from torch.compile"),
    "triton.runtime.jit": ("JITFunction", "run", "a Triton kernel"),
}
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_UNSEEN = "It is compiled, so the operations inside it cannot be seen."


class Watch(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, observer: Observer) -> None:
        super().__init__()
        self._observer, self.saw_any = observer, False
        self._blank: weakref.WeakSet[Any] = weakref.WeakSet()  # storages that no operator filled
        self._lines: dict[int, Site] = {}  # by the number of autograd's node

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or compiled code would run eagerly, and give other results

    def is_blank(self, x: Any) -> bool:
        return (
            bool(self._blank) and (storage := storage_of(x)) is not None and storage in self._blank
        )

    def compiled(self, name: str, arguments: Any) -> None:
        self._observer.unchecked(name, self._site()[0], _UNSEEN)
        for _, x in leaves_of(arguments):
            if self.is_blank(x):
                self._blank.discard(storage_of(x))

    def _site(self) -> tuple[Site, str]:
        site = calling_site()
        if site is OURS:
            return site, ""
        if node := torch._C._current_autograd_node():
            return self._lines.get(node._sequence_nr(), site), " in the backward pass"
        return site, ""

    def _remember_line(self, args: Any) -> None:
        if (
            any(getattr(x, "requires_grad", False) for x in args)
            and (site := calling_site()) is not OURS
        ):
            self._lines.setdefault(torch.autograd._get_sequence_nr() - 1, site)
            if len(self._lines) > MOST_NODES:
                del self._lines[next(iter(self._lines))]

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if not isinstance(operator, torch._ops.OpOverload):
            self.compiled(str(operator), ())
            return operator(*args, **kwargs)
        if any(kind not in (torch.Tensor, torch.nn.Parameter) for kind in types):
            return NotImplemented  # the subclass goes first, and its own operators come back here
        form = form_of(operator)
        if form.composite and not is_portable(operator):  # as in inference mode
            with self:
                return operator._op_dk(_COMPOSITE, *args, **kwargs)
        if torch.is_grad_enabled():
            self._remember_line(args)
        if operator.is_view:
            return operator(*args, **kwargs)
        site, when = self._site()
        self.saw_any = True
        if site is OURS:
            return self._run_ours(operator, form.name, args, kwargs)
        self._follow_blanks(operator, form.name, args, kwargs, site)
        moves = (is_portable(operator) and form.name != "_to_copy") or form.name in (
            "_foreach_copy",
            "_foreach_zero",
        )
        draws = form.draws and form.name not in RULES and form.name != "native_dropout"
        if moves or draws or not rounds(form.name, args, kwargs):
            result = operator(*args, **kwargs)
            self._pass_over(form.name, args, result, site)
            return result

        before = with_copies(operator, args, kwargs)
        result = operator(*args, **kwargs)
        results = listed(args[0] if result is None and args else result)
        floats = [x for _, x in leaves_of(results) if is_inexact(x)]
        if floats and not floats[0].is_meta:
            name = f"{operator.namespace}.{operator._schema.name.partition('::')[2]}{when}"
            self._show(operator, name, site, *before, results)
        return result

    def _run_ours(self, operator: Any, name: str, args: Any, kwargs: Any) -> Any:
        if name == "empty" and kwargs.get("dtype") is not torch.uint8:  # a kernel's result
            self._observer.ours()
        return operator(*args, **kwargs)

    def _follow_blanks(self, operator: Any, name: str, args: Any, kwargs: Any, site: Site) -> None:
        if (
            not self._blank
            or name.endswith("_like")
            or name.startswith(("new_", "resize", "is_", "record_"))
        ):
            return
        written = {id(storage_of(x)) for x in written_by(operator, args, kwargs)}
        for _, x in leaves_of((args, kwargs)):
            if self.is_blank(x):
                self._blank.discard(storage := storage_of(x))
                if id(storage) not in written:
                    self._observer.unchecked(
                        f"the kernel that filled an input of {name}",
                        site,
                        "It is not one of PyTorch's operators, so it cannot be seen.",
                    )

    def _pass_over(self, name: str, args: Any, result: Any, site: Site) -> None:
        if (
            "empty" in name
            and is_inexact(result)
            and result.numel()
            and not result.is_meta
            and storage_of(result) is not None
        ):
            self._blank.add(storage_of(result))
        elif name == "multinomial":
            with unwatched():
                forbidden = int((args[0].gather(-1, result) == 0).sum())
                # Without replacement, PyTorch goes on to zeros once the others have run out.
                spare = int((result.shape[-1] - (args[0] > 0).sum(-1)).clamp_min(0).sum()) * (
                    not any(args[2:3])
                )
            if forbidden > spare:
                text = f"{forbidden:,} of its {result.numel():,} draws have weight zero."
                self._observer.record(
                    Finding(
                        Verdict.WRONG,
                        "aten.multinomial",
                        text,
                        "draw with sb.random",
                        gist=text[:-1],
                    ),
                    site,
                )
        elif any(map(is_inexact, (*args, result))):
            self._observer.passed_over += 1

    def _show(
        self, operator: Any, name: str, site: Site, args: Any, kwargs: Any, results: list[Any]
    ) -> None:
        form = form_of(operator)
        options = {key: x for key, x in kwargs.items() if key not in form.outs}
        if form.name.startswith("_foreach_"):
            rule = RULES.get(form.name.removeprefix("_foreach_"))
            for own, result in zip(arguments_of_each(form.name, args), results, strict=True):
                self._observer.see(Operation(name, site, TORCH, own, options, rule), [result])
        elif form.name == "native_dropout":
            scale = 1 if args[2] is False else 0 if args[1] == 1 else 1 / (1 - args[1])
            operation = Operation(
                name,
                site,
                TORCH,
                (args[0], results[1], scale),
                {},
                RULES["native_dropout_backward"],
            )
            self._observer.see(operation, results)
        else:
            whole = RULES.get(form.name)
            rule = whole and (lambda *a, **k: whole(*a, **{key: k[key] for key in options}))
            source = f"listed(torch.ops.{operator}(*args, **kwargs))"
            function = (
                None
                if form.draws and form.name not in RULES
                else functools.partial(again, operator)
            )
            rows = (
                ()
                if form.outs or (form.name == "addmm" and args[0].ndim > 1)
                else ROWS.get(form.name, ())
            )
            rows = (
                rows
                if all(args[k].layout is torch.strided and args[k].ndim > 1 for k in rows)
                else ()
            )
            self._observer.see(
                Operation(name, site, TORCH, args, kwargs, rule, function, source, rows), results
            )


_active: list[Watch] = []


@contextlib.contextmanager
def watch(observer: Observer) -> Iterator[Watch]:
    mode, done = Watch(observer), set()

    def patch_compiled() -> None:
        for module, (kind, method, name) in _COMPILED.items():
            if module not in done and (owner := getattr(sys.modules.get(module), kind, None)):
                done.add(module)
                stack.enter_context(patched(owner, method, functools.partial(_noting, name)))

    with contextlib.ExitStack() as stack:
        stack.callback(watch_imports(tuple(_COMPILED), patch_compiled))
        patch_compiled()
        _active.append(mode)
        stack.callback(_active.remove, mode)
        yield stack.enter_context(mode)


def _noting(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def noted(self: Any, *args: Any, **kwargs: Any) -> Any:
        for mode in tuple(_active):
            mode.compiled(name, (args, kwargs))
        return method(self, *args, **kwargs)

    return noted
