"""docs/complex-numbers.md again, in integers. A real operand has no imaginary part."""

import functools
import math
import operator
from fractions import Fraction

import numpy as np
import oracle
from oracle import FORMATS, _rounded, _runs, _total, exact


def _types(dtype, *arrays):
    """The complex type of the result, and that of its parts."""
    dtype = np.dtype(dtype or oracle.promoted(np.complex64(0), *arrays))
    return dtype, np.dtype(f"f{dtype.itemsize // 2}")


def joined(real, imaginary):
    return np.stack(np.broadcast_arrays(real, imaginary), -1).view(f"c{2 * real.itemsize}")[..., 0]


def _parts(x):
    """By their power of i."""
    return {0: exact(x.real), 1: exact(x.imag)} if x.dtype.kind == "c" else {0: exact(x)}


def _collected(terms):
    """Adds up pairs of a power of i and a value."""
    groups = {}
    for power, value in terms:
        groups.setdefault(power % 2, []).append(-value if power == 2 else value)
    return {power: functools.reduce(operator.add, group) for power, group in groups.items()}


def _times(x, y):
    return _collected((j + k, a * b) for j, a in x.items() for k, b in y.items())


def _plus(x, y):
    return _collected([*x.items(), *y.items()])


def _conjugate(x):
    return {power: -value if power else value for power, value in x.items()}


def _result(parts, dtype, *arrays, finish=lambda value: value):
    part = _types(dtype, *arrays)[1]
    rounded = {power: _rounded(finish(value), part) for power, value in parts.items()}
    return joined(rounded[0], rounded.get(1, np.zeros((), part)))


def _operands(*arrays):
    return map(_parts, np.broadcast_arrays(*arrays))


def astype(x, dtype):
    return _result(_parts(x), dtype)


def conjugate(x, *, dtype=None):
    return _result(_conjugate(_parts(x)), dtype, x)


def add(x, y, *, dtype=None):
    return _result(_plus(*_operands(x, y)), dtype, x, y)


def subtract(x, y, *, dtype=None):
    a, b = _operands(x, y)
    return _result(_plus(a, {power: -value for power, value in b.items()}), dtype, x, y)


def multiply(x, y, *, dtype=None):
    return _result(_times(*_operands(x, y)), dtype, x, y)


def fma(x, y, z, *, dtype=None):
    a, b, c = _operands(x, y, z)
    return _result(_plus(_times(a, b), c), dtype, x, y, z)


def _to_53_bits(integer):
    dropped = max(abs(integer).bit_length() - 53, 0)
    return round(Fraction(integer, 1 << dropped)) << dropped


def _special_quotient(x, y):
    """C99, G.5.1. Only signs, zeros and infinities matter, so Python's floats will do."""

    def direction(z):
        return [math.copysign(math.isinf(part), part) for part in z]

    def is_finite(z):
        return all(map(math.isfinite, z))

    def turned(a, b, c, d):
        return a * c + b * d, b * c - a * d

    if y == [0, 0]:
        return [math.copysign(math.inf, y[0]) * part for part in x]
    if any(map(math.isinf, x)) and is_finite(y):
        return [math.inf * part for part in turned(*direction(x), *y)]
    if any(map(math.isinf, y)) and is_finite(x):
        return [math.copysign(0, part) for part in turned(*x, *direction(y))]
    return [math.nan, math.nan]


def divide(x, y, *, dtype=None):
    dtype, part = _types(dtype, x, y)
    x, y = np.broadcast_arrays(x, y)
    if y.dtype.kind != "c":
        real = oracle.divide(x.real, y, dtype=part)
        if x.dtype.kind != "c":
            return joined(real, np.zeros((), part))
        return joined(real, oracle.divide(x.imag, y, dtype=part))
    a, b = {1: exact(np.zeros(x.shape))} | _parts(x), _parts(y)
    above, size = _times(a, _conjugate(b)), b[0] * b[0] + b[1] * b[1]
    form, halves = FORMATS["float64"], []
    for value in (above[0], above[1]):
        bits = [
            form.round_ratio(
                _to_53_bits(abs(p)), _to_53_bits(q) or 1, value.exponent - size.exponent
            )
            | form.sign * bool(negative)
            for p, q, negative in zip(
                value.integers.flat, size.integers.flat, value.negative.flat, strict=True
            )
        ]
        halves.append(form.array(bits).reshape(x.shape))
    quotient = np.stack(halves, -1)
    flags = [size.zero] + [value.nan | value.infinite for value in (*a.values(), *b.values())]
    for at in map(tuple, np.argwhere(np.any(flags, axis=0)[0])):
        quotient[at] = _special_quotient(*([float(z[at].real), float(z[at].imag)] for z in (x, y)))
    return astype(quotient.view(np.complex128)[..., 0], dtype)


def _real_type(dtype, x):
    return dtype or (x.real.dtype if x.dtype.kind == "c" else x.dtype)


def absolute(x, *, dtype=None):
    if x.dtype.kind != "c":
        return _rounded(abs(exact(x)), _real_type(dtype, x))
    a, b = _parts(x).values()
    size = a * a + b * b
    size.infinite = a.infinite | b.infinite
    size.nan, size.negative = size.nan & ~size.infinite, size.negative & False
    return oracle._root(size, _real_type(dtype, x))


def _each_part(function, x, *arguments, dtype=None, **options):
    part = _types(dtype, x)[1]
    real = function(x.real, *arguments, dtype=part, **options)
    if x.dtype.kind != "c":
        return joined(real, np.zeros((), part))
    return joined(real, function(x.imag, *arguments, dtype=part, **options))


sum = functools.partial(_each_part, oracle.sum)
mean = functools.partial(_each_part, oracle.mean)
cumsum = functools.partial(_each_part, oracle.cumsum)


def _working_type(dtype, x):
    return oracle.promoted(x.real, np.zeros((), _real_type(dtype, x)))


def var(x, axis=None, *, dtype=None, **options):
    each = (oracle.var(p, axis, dtype=_working_type(dtype, x), **options) for p in (x.real, x.imag))
    return oracle.add(*each, dtype=_real_type(dtype, x))


def std(x, axis=None, *, dtype=None, **options):
    each = (oracle.std(p, axis, dtype=_working_type(dtype, x), **options) for p in (x.real, x.imag))
    return absolute(joined(*each), dtype=_real_type(dtype, x))


def norm(x, *, ord=2, axis=None, dtype=None, keepdims=False):
    runs, dtype = _runs(x, axis, keepdims), _real_type(dtype, x)
    if ord == 2:
        return oracle.norm(np.concatenate([runs.real, runs.imag], -1), axis=-1, dtype=dtype)
    sizes = absolute(runs, dtype=_working_type(dtype, x) if ord == 1 else dtype)
    return oracle.norm(sizes, ord=ord, axis=-1, dtype=dtype)


def vecdot(x, y, *, axis=-1, dtype=None):
    a, b = _operands(np.moveaxis(x, axis, -1), np.moveaxis(y, axis, -1))
    return _result(_times(_conjugate(a), b), dtype, x, y, finish=_total)


def dot(x, y, *, dtype=None):
    return _result(_times(*_operands(x, y)), dtype, x, y, finish=_total)


def sum_products(x, y, axes, *, dtype=None):
    return dot(*(_runs(z, axes, True) for z in np.broadcast_arrays(x, y)), dtype=dtype)


def index_add(x, index, values, *, axis=0):
    part = _types(None, x, values)[1]
    start = astype(x, _types(None, x, values)[0]) if x.dtype.kind in "fc" else x
    real = oracle.index_add(start.real, index, values.real, axis=axis)
    return joined(real.astype(part), oracle.index_add(start.imag, index, values.imag, axis=axis))


def _with_addend(total, add, dtype, *factors):
    if add is not None:
        total = _plus(total, _parts(np.broadcast_to(add, total[0].integers.shape[1:])))
    operands = factors if add is None else (*factors, add)
    return _result(total, dtype, *operands, finish=lambda value: value.summed(lambda same: same))


def dense_product(a, b, *, add=None, dtype=None):
    rows, columns = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
    terms = _times(*_operands(rows[..., :, None, :], columns.swapaxes(-1, -2)[..., None, :, :]))
    dropped = (-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1)
    total = {k: _total(v).rearranged(lambda z: z.squeeze(dropped)) for k, v in terms.items()}
    return _with_addend(total, add, dtype, a, b)


def sparse_product(shape, rows, columns, values, b, *, add=None, dtype=None):
    terms = _times(*_operands(values.reshape(-1, *[1] * (b.ndim - 1)), b[columns]))
    total = {power: oracle._binned(value, rows, shape[0]) for power, value in terms.items()}
    return _with_addend(total, add, dtype, values, b)


def matmul(a, b, *, add=None, dtype=None):
    if isinstance(a, np.ndarray):
        return dense_product(a, b, add=add, dtype=dtype)
    coo = a.tocoo()
    return sparse_product(coo.shape, coo.row, coo.col, coo.data, b, add=add, dtype=dtype)
