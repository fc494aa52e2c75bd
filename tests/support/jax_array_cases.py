"""Primitives on whole arrays, with answers from the oracle or from plain loops."""

import functools
import itertools

import function_oracle
import jax
import jax.ad_checkpoint
import jax.numpy as jnp
import numpy as np
import oracle
from jax import lax
from jax_elementwise_cases import exactly, maximum, minimum
from jax_mode_tools import Case
from samples import generator


def normal(*shape):
    return generator("jax arrays", shape).normal(size=shape).astype(np.float32)


def _pairwise(combine, terms):
    while len(terms) > 1:
        terms = [functools.reduce(combine, terms[i : i + 2]) for i in range(0, len(terms), 2)]
    return terms[0]


def _prefixes(combine, terms):
    """A prefix is its last 2^k terms, for the largest k that leaves some, after the rest."""

    def prefix(part):
        if len(part) == 1:
            return part[0]
        tail = 1 << (len(part) - 1).bit_length() - 1
        return combine(prefix(part[:-tail]), prefix(part[-tail:]))

    return np.stack([prefix(terms[: i + 1]) for i in range(len(terms))])


def _log_add_exp(x, y):
    power = function_oracle.evaluate("exp", -abs(x - y))
    return np.maximum(x, y) + function_oracle.evaluate("log1p", power)


def reductions():
    x, quarter = normal(7, 3, 5), np.float32(0.25)
    return [
        Case("reduce_sum", lambda x: x.sum((0, 2)), (x,), lambda x: oracle.sum(x, (0, 2))),
        Case("reduce_sum of nothing", lambda x: x[:0].sum(0), (x,), lambda x: 0 * abs(x[0])),
        Case("cumsum", lambda x: x.cumsum(2), (x,), lambda x: oracle.cumsum(x, 2)),
        Case(
            "cumsum reversed",
            lambda x: lax.cumsum(x, reverse=True),
            (x,),
            lambda x: oracle.cumsum(x[::-1], 0)[::-1],
        ),
        Case(
            "reduce_prod",
            lambda x: x.prod((0, 1)),
            (x,),
            lambda x: _pairwise(np.multiply, x.reshape(21, 5)),
        ),
        Case(
            "reduce",
            lambda x: lax.reduce(x, quarter, lambda a, b: a * b, [0]),
            (x,),
            lambda x: _pairwise(np.multiply, [*x, quarter]),
        ),
        Case(
            "cumprod",
            lambda x: lax.cumprod(x, reverse=True),
            (x,),
            lambda x: _prefixes(np.multiply, x[::-1])[::-1],
        ),
        Case("cumlogsumexp", lax.cumlogsumexp, (x,), lambda x: _prefixes(_log_add_exp, x)),
        Case("dot_general", lambda x: x[0] @ x[1].T, (x,), lambda x: oracle.matmul(x[0], x[1].T)),
        Case(
            "dot_general with a batch, to float64",
            lambda x: lax.dot_general(
                x, x[::-1], (([0], [0]), ([2], [2])), preferred_element_type=np.float64
            ),
            (x,),
            lambda x: oracle.matmul(x.T, x[::-1].transpose(2, 0, 1), dtype=np.float64),
        ),
    ]


def _over_lanes(collective):
    return jax.vmap(lambda row: collective(row, "lanes"), axis_name="lanes", out_axes=None)


def general_reductions():
    """Those that JAX does not see as sums, and those on integers that XLA's order would change."""
    x, n = normal(40, 3), np.arange(100, dtype=np.int32)
    padded, five = np.pad(x, ((4, 4), (0, 0))), np.int32(5)

    def lopsided(a, b):
        return 3 * a + b

    return [
        Case("psum", _over_lanes(lax.psum), (x,), lambda x: oracle.sum(x, 0)),
        Case("pmax", _over_lanes(lax.pmax), (x,), lambda x: x.max(0)),
        Case("pmin", _over_lanes(lax.pmin), (x,), lambda x: x.min(0)),
        Case(
            "reduce by adding to a traced zero",
            lambda x, zero: lax.reduce(x, zero, lax.add, [0]),
            (x, np.float32(0)),
            lambda x, _: oracle.sum(x, 0),
        ),
        Case(
            "reduce by adding to a weak value",
            lambda x, start: lax.reduce(x, start, jnp.add, [0]),
            (x.astype(float), 0.25),
            lambda x, start: oracle.sum(np.r_[x, np.full((1, 3), start)], 0),
        ),
        Case(
            "reduce_window by adding to a traced zero",
            lambda x, zero: lax.reduce_window(x, zero, lambda a, b: b + a, (9, 1), (1, 1), "SAME"),
            (x, np.float32(0)),
            lambda x, _: np.stack([oracle.sum(padded[i : i + 9], 0) for i in range(40)]),
        ),
        Case(
            "reduce of integers, from five",
            lambda n: lax.reduce(n, five, lax.add, [0]),
            (n,),
            lambda n: n.sum(dtype=n.dtype) + five,
        ),
        Case(
            "reduce of integers, by a function that is not associative",
            lambda n: lax.reduce(n, five, lopsided, [0]),
            (n,),
            lambda n: _pairwise(lopsided, [*n, five]),
        ),
        Case(
            "reduce_window of integers, from five",
            lambda n: lax.reduce_window(n, five, lax.add, (50,), (50,), "VALID"),
            (n,),
            lambda n: n.reshape(2, 50).sum(1, n.dtype) + five,
        ),
    ]


def integer_convolutions():
    """Stock JAX on a GPU saturates the first, and cannot run the others."""

    def case(source, target):
        limits = np.iinfo(source)
        x, kernel = generator("jax taps").integers(limits.min, limits.max, (2, 4, 4, 9), source)

        def wrapped(x, kernel):
            patches = np.lib.stride_tricks.sliding_window_view(x, 3, 2).astype(np.int64)
            return np.einsum("ncpt,fct->nfp", patches, kernel.astype(np.int64)).astype(target)

        return Case(
            f"conv_general_dilated from {source} to {target}",
            lambda x, kernel: lax.conv(x, kernel, (1,), "VALID", preferred_element_type=target),
            (x, kernel[..., :3]),
            wrapped,
        )

    return [case("int8", "int8"), case("int8", "int32"), case("uint32", "uint32")]


def _ranked(row, key):
    return sorted(range(len(row)), key=lambda i: key(row[i]))


def _sorted_order(x):
    return np.array([_ranked(row, lambda v: (v != v, v if v == v else 0)) for row in x.tolist()])


def _top_five(x):
    key = lambda v: (1, -v, np.signbit(v)) if v == v else (0,)  # noqa: E731
    best = np.array([_ranked(row, key)[:5] for row in x.tolist()], np.int32)
    return np.take_along_axis(x, best, 1), best


def orderings(values, dtype=np.float32):
    """On rows that are full of ties."""
    x = generator("jax ties").choice(values, (40, 9)).astype(dtype)
    keys = generator("jax keys").integers(0, 3, (2, 300))
    cases = [
        Case("argmax", lambda x: x.argmax(1), (x,), lambda x: x.astype(float).argmax(1)),
        Case("argmin", lambda x: x.argmin(1), (x,), lambda x: x.astype(float).argmin(1)),
        Case("sort", jnp.sort, (x,), lambda x: np.take_along_axis(x, _sorted_order(x), 1)),
        Case("sort for the order", jnp.argsort, (x,), _sorted_order),
        Case("top_k", lambda x: lax.top_k(x, 5), (x,), _top_five),
        Case("top_k of integers", lambda n: lax.top_k(n, 5), (keys,), _top_five),
    ]
    for end, pick in (("max", maximum), ("min", minimum)):
        running = exactly(lambda x, pick=pick: np.array(list(itertools.accumulate(x.T, pick))).T)
        cases += [
            Case(f"cum{end}", functools.partial(getattr(lax, f"cum{end}"), axis=1), (x,), running),
            Case(
                f"reduce_{end}",
                functools.partial(getattr(jnp, end), axis=1),
                (x,),
                lambda x, running=running: running(x)[:, -1],
            ),
        ]
    return cases


def _window_places(shape, window, strides, padding, base=(1, 1), spread=(1, 1)):
    """For each window of a matrix, the flat place of each element, or -1 in padding and holes."""

    def along(n, size, stride, pads, base, spread):
        line = [i // base if i % base == 0 and 0 <= i // base < n else None
                for i in range(-pads[0], (n - 1) * base + 1 + pads[1])]  # fmt: skip
        span = (size - 1) * spread + 1
        return [line[i : i + span : spread] for i in range(0, len(line) - span + 1, stride)]

    rows, columns = map(along, shape, window, strides, padding, base, spread)
    flat = lambda i, j: -1 if None in (i, j) else i * shape[1] + j  # noqa: E731
    return np.array([[[flat(i, j) for i in r for j in c] for c in columns] for r in rows])


def pooling():
    x, t = normal(7, 13), normal(13, 7).T.copy()
    coarse = np.rint(x) + 0
    wide = ((2, 9), (2, 1), ((1, 0), (-1, 3)), (1, 2), (2, 1))
    pool = ((3, 3), (2, 2), ((1, 1), (1, 1)))

    def terms(x, fill, geometry):
        return np.append(x, np.float32(fill))[_window_places(x.shape, *geometry)]

    def chosen(x):
        best = terms(x, -np.inf, pool).argmax(2)[..., None]
        return np.take_along_axis(_window_places(x.shape, *pool), best, 2)[..., 0]

    def max_pool(x):
        return lax.reduce_window(x, -np.inf, lax.max, *pool)

    return [
        Case(
            "reduce_window_sum",
            lambda x: lax.reduce_window(x, 0.0, lax.add, *wide),
            (x,),
            lambda x: oracle.sum(terms(x, 0, wide), 2),
        ),
        Case("reduce_window_max", max_pool, (x,), lambda x: terms(x, -np.inf, pool).max(2)),
        Case(
            "reduce_window_min",
            lambda x: lax.reduce_window(x, np.inf, lax.min, *wide),
            (x,),
            lambda x: terms(x, np.inf, wide).min(2),
        ),
        Case(
            "reduce_window",
            lambda x: lax.reduce_window(x, np.float32(1), lax.mul, *pool),
            (x,),
            lambda x: _pairwise(np.multiply, np.moveaxis(terms(x, 1, pool), 2, 0)),
        ),
        Case(
            "select_and_scatter_add",
            lambda x, t: jax.vjp(max_pool, x)[1](t[:4, :7]),
            (coarse, t),
            lambda x, t: oracle.index_add(
                np.zeros(x.size, x.dtype), chosen(x).ravel(), t[:4, :7].ravel()
            ).reshape(x.shape),
        ),
        Case(
            "select_and_gather_add",
            lambda x, t: jax.jvp(max_pool, (x,), (t,))[1],
            (x, t),
            lambda x, t: t.ravel()[chosen(x)],
        ),
    ]


def _convolution(name, x, kernel, strides, padding, base, spread, features=1, batches=1):
    """In NHWC and HWIO, so that no axis is where the replacement wants it."""

    def expected(x, kernel):
        places = _window_places(x.shape[1:3], kernel.shape[:2], strides, padding, base, spread)
        flat = np.pad(x.reshape(len(x), -1, x.shape[3]), ((0, 0), (0, 1), (0, 0)))
        groups = np.split(flat, features, 2) if features > 1 else np.split(flat, batches)
        kernels = np.split(kernel.reshape(-1, kernel.shape[3]), len(groups), 1)
        patches = [g[:, places].reshape(len(g), *places.shape[:2], -1) for g in groups]
        return np.concatenate(list(map(oracle.matmul, patches, kernels)), 3)

    def convolve(x, kernel):
        order = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(
            x, kernel, strides, padding, base, spread, order, features, batches
        )

    return Case(f"conv_general_dilated {name}", convolve, (x, kernel), expected)


def convolutions():
    x, plain = normal(4, 5, 10, 4), ((1, 1), ((1, 1), (0, 2)), (1, 1), (1, 1))
    return [
        _convolution("dilated", x, normal(2, 9, 4, 3), (2, 3), ((2, -1), (1, 0)), (1, 2), (2, 1)),
        _convolution("in feature groups", x, normal(3, 2, 2, 6), *plain, features=2),
        _convolution("in batch groups", x, normal(3, 2, 4, 6), *plain, batches=2),
    ]


def _one_by_one(combine):
    def expected(x, index, values):
        x = x.copy()
        for i, value in zip(index, values, strict=True):
            if i < len(x):
                x[i] = combine(x[i], value)
        return x

    return expected


def scatters():
    x, values = normal(6, 3), normal(400, 3)
    index = generator("jax scatter").choice([0, 1, 2, 4, -1, 6, 99], 400)
    many = (x, index, values)
    few = (x, np.array([4, 0, 9]), values[:3])
    whole = tuple((100 * z).astype(np.int32) if z.ndim == 2 else z for z in many)

    def added(x, index, values):
        return oracle.index_add(x, index[index < len(x)], values[index < len(x)])

    def add_windows(x, index, values):
        numbers = lax.ScatterDimensionNumbers((1,), (), (0,))
        return lax.scatter_add(x[:, 0], index[:, None], values, numbers, mode="clip")

    last = _one_by_one(lambda _, new: new)
    return [
        Case("scatter-add of rows", lambda x, i, v: x.at[i].add(v), many, added),
        Case("scatter-add of columns", lambda x, i, v: x.T.at[:, i].add(v.T).T, many, added),
        Case(
            "scatter-add in a batch",
            jax.vmap(lambda x, i, v: x.at[i].add(v), 1, 1),
            (x, np.tile(index[:, None], 3), values),
            lambda x, i, v: added(x, i[:, 0], v),
        ),
        Case(
            "scatter-add of clipped windows",
            add_windows,
            many,
            lambda x, i, v: added(x[:, 0], (i.clip(0, 3)[:, None] + range(3)).ravel(), v.ravel()),
        ),
        Case(
            "scatter-add without duplicates",
            lambda x, i, v: x.at[i].add(v, unique_indices=True),
            few,
            added,
        ),
        Case(
            "scatter-sub",
            lambda x, i, v: x.at[i].subtract(v),
            many,
            lambda x, i, v: added(x, i, -v),
        ),
        Case("scatter", lambda x, i, v: x.at[i].set(v), many, last),
        Case("scatter of integers", lambda x, i, v: x.at[i].set(v), whole, last),
        Case(
            "scatter of one row",
            lambda x, i, v: x.at[i[0]].set(v[0]),
            few,
            lambda x, i, v: last(x, i[:1], v[:1]),
        ),
        Case("scatter-max", lambda x, i, v: x.at[i].max(v), many, _one_by_one(np.maximum)),
        Case("scatter-min", lambda x, i, v: x.at[i].min(v), many, _one_by_one(np.minimum)),
        Case(
            "scatter-mul",
            lambda x, i, v: x.at[i].multiply(v, unique_indices=True),
            few,
            _one_by_one(np.multiply),
        ),
    ]
