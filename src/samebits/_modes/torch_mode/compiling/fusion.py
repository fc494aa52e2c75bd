"""Replaces each chain of elementwise nodes by one kernel, which rounds wherever they do."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, fx

from samebits._formulas.fusing import fused
from samebits._formulas.namespace import Value, f
from samebits._frameworks.torch.state import as_kernel
from samebits._modes.torch_mode.compiling.survey import Fact
from samebits._modes.torch_mode.compiling.terms import Term
from samebits._modes.torch_mode.replay import Cases
from samebits._plans.work.fusion import MAX_OPERANDS

MOST_NODES = 24  # of a chain, so that its steps fit a CPU's program

_ROUNDINGS = {torch.float16: f.through_float16, torch.bfloat16: f.through_bfloat16}


def fuse(module: Any, facts: Mapping[fx.Node, Fact]) -> Callable[..., Any]:
    nodes = list(module.graph.nodes)
    kernels: dict[fx.Node, tuple[_Kernel, list[fx.Node]]] = {}
    absorbed: set[fx.Node] = set()
    for end, last in reversed(list(enumerate(nodes))):
        fact = facts[last]
        if last in absorbed or type(fact.value) is not Term or not (order := _order(fact.result)):
            continue
        chain, operands = _chain(nodes, end, facts)
        if sum(type(facts[node].value) is Term for node in chain) > 1:
            values = {node: facts[node].value for node in chain}
            formula = functools.partial(_evaluate, fact.value, values, operands)
            kernels[last] = _Kernel(formula, fact.result, order), operands
            absorbed |= chain - {last}
    graph = fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}
    for node in nodes:
        if node in kernels:
            kernel, operands = kernels[node]
            copies[node] = graph.call_function(kernel.run, tuple(copies[x] for x in operands))
        elif node not in absorbed:
            copies[node] = graph.node_copy(node, copies.__getitem__)
    run: Callable[..., Any] = fx.GraphModule(module, graph).forward
    return run


def _order(x: Tensor) -> list[int] | None:
    """The axes from the outermost in memory, if the elements lie side by side."""
    order = sorted(range(x.ndim), key=lambda axis: -x.stride(axis))
    return order if x.permute(order).is_contiguous() else None


def _chain(
    nodes: list[fx.Node], end: int, facts: Mapping[fx.Node, Fact]
) -> tuple[set[fx.Node], list[fx.Node]]:
    """The nodes that serve only the last one, and their operands. None is moved past a write, and
    none that is broadcast, as it would be computed many times.
    """
    chain, operands = {nodes[end]}, dict.fromkeys(nodes[end].all_input_nodes)
    size = facts[nodes[end]].result.numel()
    for k in reversed(range(end)):
        node, fact = nodes[k], facts[nodes[k]]
        if fact.is_barrier or len(chain) == MOST_NODES:
            break
        if node in operands and fact.value and fact.result.numel() == size:
            wider = {x: None for x in (*operands, *node.all_input_nodes) if x is not node}
            if len(wider) <= MAX_OPERANDS and chain.issuperset(node.users):
                chain.add(node)
                operands = wider
    return chain, list(operands)


def _evaluate(
    last: Term, values: Mapping[fx.Node, Any], operands: list[fx.Node], *given: Value
) -> Value:
    known: dict[Any, Any] = dict(zip(operands, given, strict=True))

    def value_of(x: Any) -> Any:
        if isinstance(x, fx.Node):
            return known[x] if x in known else value_of(values[x])
        if type(x) is not Term:
            return x
        if x not in known:
            y = x.formula(*map(value_of, x.args), **x.options)
            known[x] = _ROUNDINGS[x.dtype](y) if x.dtype in _ROUNDINGS and x is not last else y
        return known[x]

    result: Value = value_of(last)
    return result


class _Kernel:
    """Its result has the strides of the eager one."""

    def __init__(self, formula: Callable[..., Value], like: Tensor, order: list[int]) -> None:
        self._formula, self._like, self._order = formula, like, order
        self._find = Cases().find

    def run(self, *operands: Tensor) -> Any:
        case, tensors = self._find(operands, {})
        if case and case.script and (result := case.script(*tensors)) is not NotImplemented:
            return result
        with as_kernel(stock=True):
            return case.record(self._compute, operands, {}) if case else self._compute(operands, {})

    def _compute(self, operands: Any, _: Any) -> Any:
        like = self._like
        turned = (x[(None,) * (like.ndim - x.ndim)].permute(self._order) for x in operands)
        result = fused(self._formula, *turned, dtype=like.dtype)
        return result.contiguous().as_strided(like.shape, like.stride())
