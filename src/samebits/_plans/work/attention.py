"""Attention, or its three gradients, for operands of one narrow float type."""

import dataclasses
import itertools

from samebits._core.dtypes import UINT64, DType
from samebits._core.layout import Layout, Shape, broadcast_strides
from samebits._core.schema import Struct
from samebits._plans.work.codes import NO_TYPE, Method
from samebits._plans.work.draw import Argument, Source


@dataclasses.dataclass(frozen=True)
class Attending:
    """Operands are (batch, heads, length, features), or lack the first axes.

    The inputs are those that are not None, in order. With a `gradient` of the result, the outputs
    are the gradients of the query, the key and the value. If `is_joined`, one input holds each key
    followed by its value.
    """

    query: Layout
    key: Layout
    value: Layout
    mask: Layout | None
    gradient: Layout | None
    seed: Argument | None  # of dropout, in 64 bits
    is_joined: bool
    is_causal: bool
    scale: float  # a float32
    dropout: float
    kept_share: float  # a float32

    @property
    def dtype(self) -> DType:
        return self.query[2]

    @property
    def shape(self) -> Shape:
        return self.query[0] if self.gradient else (*self.query[0][:-1], self.value_width)

    @property
    def further(self) -> tuple[tuple[Shape, DType], ...]:
        return ((self.key[0], self.dtype), (self.value[0], self.dtype)) if self.gradient else ()

    @property
    def heads(self) -> int:
        """Of keys, in the whole batch."""
        batch, heads = _four_axes(self.key[0])[:2]
        return batch * heads

    @property
    def group(self) -> int:
        """The heads of queries that share one of keys."""
        return _four_axes(self.query[0])[1] // _four_axes(self.key[0])[1]

    @property
    def queries(self) -> int:
        return self.query[0][-2]

    @property
    def keys(self) -> int:
        return self.key[0][-2]

    @property
    def width(self) -> int:
        return self.key[0][-1]

    @property
    def value_width(self) -> int:
        return self.value[0][-1]

    def fields(self, forced: bool) -> Struct:
        layouts = self.query, self.key, self.value, self.mask, self.gradient
        shapes = [layout[0] if layout else () for layout in layouts]
        shapes[3] = (*self.query[0][:-1], self.keys)
        names = "batch", "head", "line", "entry"
        strides = [
            dict(zip(names, broadcast_strides(layout, _four_axes(shape)), strict=True))
            for layout, shape in zip(layouts, shapes, strict=True)
        ]
        strides[2]["first"] = self.is_joined * self.width * self.key[1][-1]
        is_input = True, not self.is_joined, self.mask, self.gradient, self.seed
        zero = Argument(UINT64, immediate=True)
        return Struct("cuda/attention.h", "Heads")(
            strides=strides,
            input=[0, *itertools.accumulate(int(bool(x)) for x in is_input)],
            draws=Source(Method.BERNOULLI, True, 1, 0, self.seed or zero, zero, zero).fields(),
            dropout=self.dropout,
            kept_share=self.kept_share,
            key_heads=_four_axes(self.key[0])[1],
            group=self.group,
            queries=self.queries,
            keys=self.keys,
            width=self.width,
            value_width=self.value_width,
            mask_type=self.mask[2].code if self.mask else NO_TYPE,
            is_causal=self.is_causal,
            forced=forced,
            scale=self.scale,
        )


def _four_axes(shape: Shape) -> Shape:
    return (1,) * (4 - len(shape)) + shape
