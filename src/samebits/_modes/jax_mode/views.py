"""Broadcasts and transposes as strides, by which our kernels read the original array in place."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from samebits._core.layout import Shape, contiguous_strides
from samebits._frameworks.jax.rewriting import Eqn

_MOVES = {"broadcast_in_dim", "reshape", "squeeze", "transpose"}
_IDENTITIES = {"convert_element_type", "integer_pow", "stop_gradient"}  # the first two at times
NAMES = frozenset(_MOVES | _IDENTITIES)


class Strided(NamedTuple):
    base: Any  # a variable or a literal of the program, which XLA stores in C order
    shape: Shape
    strides: Shape  # in elements

    def spread_to(self, shape: Shape) -> Shape:
        """Its strides as an elementwise operand, along the axes of `shape` that exceed 1."""
        axes = zip(self.shape, self.strides, strict=True) if self.shape else [(1, 0)] * len(shape)
        pairs = zip(shape, axes, strict=True)
        return tuple([step * (own != 1) for extent, (own, step) in pairs if extent != 1])

    def merged(self, groups: Sequence[Sequence[int]]) -> "Strided | None":
        """With each group of axes as one, if that takes no copy."""
        strides = []
        for group in groups:
            axes = [(self.shape[k], self.strides[k]) for k in group if self.shape[k] != 1]
            step = axes[-1][1] if axes else 1
            if [own for _, own in axes] != list(contiguous_strides([n for n, _ in axes], step)):
                return None
            strides.append(step)
        shape = tuple([math.prod(self.shape[k] for k in group) for group in groups])
        return Strided(self.base, shape, tuple(strides))


def whole(atom: Any) -> Strided:
    return Strided(atom, atom.aval.shape, contiguous_strides(atom.aval.shape, 1))


def squeezed(shape: Shape) -> Shape:
    return tuple([extent for extent in shape if extent != 1])


def result_of(eqn: Eqn, x: Strided) -> Strided | None:
    """For an equation in NAMES whose operand is x. None if it does more than change strides."""
    name, params, out = eqn.primitive.name, eqn.params, eqn.outvars[0].aval
    if name == "transpose":
        strides = [x.strides[axis] for axis in params["permutation"]]
    elif name == "broadcast_in_dim":
        axes = zip(params["broadcast_dimensions"], x.shape, x.strides, strict=True)
        steps = {axis: step for axis, extent, step in axes if extent != 1}
        strides = [steps.get(axis, 0) for axis in range(out.ndim)]
    else:
        reorders = name == "reshape" and params["dimensions"] is not None
        computes = x.base.aval.dtype != out.dtype or params.get("y", 1) != 1
        if reorders or computes or squeezed(x.shape) != squeezed(out.shape):
            return None
        kept = iter(x.spread_to(x.shape))
        strides = [0 if extent == 1 else next(kept) for extent in out.shape]
    return Strided(x.base, out.shape, tuple(strides))
