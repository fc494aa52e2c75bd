"""Primitives that JAX lowers itself on integers, against Python's own, where hardware differs."""

import functools
import itertools
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax_mode_tools import Case
from samples import generator

TYPES = ("int8", "uint16", "int32", "uint32", "int64")


def wrapped(values, dtype):
    return (np.array(values, object) % 2**64).astype(np.uint64).astype(dtype)


def _quotient(a, b):
    return -1 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def elementwise(dtype):
    ends = np.iinfo(dtype)
    width, mask = ends.bits, 2**ends.bits - 1
    edges = [0, 1, 2, 7, -1, -7, width - 1, width, width + 1, 65, ends.min, ends.max, ends.max // 3]
    x, y = (grid.ravel() for grid in np.meshgrid(*[wrapped(edges, dtype)] * 2))

    def signed(a):
        return (a & mask) - (a >> width - 1 & 1) * 2**width

    def case(name, answer, arity=2, function=None, result=dtype):
        def expected(*operands):
            return wrapped(list(map(answer, *(z.tolist() for z in operands))), result)

        return Case(f"{name} of {dtype}", function or getattr(lax, name), (x, y)[:arity], expected)

    same_names = [case(name, getattr(operator, name)) for name in ("add", "sub", "mul")]
    relations = ("eq", "ne", "lt", "le", "gt", "ge")
    return [
        *same_names,
        *(case(name, getattr(operator, name), result=bool) for name in relations),
        *(
            case(f"{name}_to", getattr(operator, name), 2, getattr(lax, f"{name}_to_p").bind, bool)
            for name in ("eq", "lt", "le")
        ),
        *(case(name, f, 2, f) for name, f in (("and", operator.and_), ("or", operator.or_))),
        case("xor", operator.xor, 2, operator.xor),
        case("not", operator.invert, 1, operator.invert),
        case("neg", operator.neg, 1),
        *([case("abs", abs, 1)] if ends.min else []),
        case("sign", lambda a: (a > 0) - (a < 0), 1),
        case("square", lambda a: a * a, 1),
        case("integer_pow", lambda a: a**5, 1, lambda x: x**5),
        *([case("mulhi", lambda a, b: a * b >> width)] if hasattr(lax, "mulhi") else []),
        case("max", max),
        case("min", min),
        case("clamp", lambda a, b: min(max(a, b), 7), 2, lambda x, y: lax.clamp(y, x, x * 0 + 7)),
        case("div", _quotient),
        case("rem", lambda a, b: a - b * _quotient(a, b)),
        case("clz", lambda a: width - (a & mask).bit_length(), 1),
        case("population_count", lambda a: (a & mask).bit_count(), 1),
        case("shift_left", lambda a, b: a << min(b & mask, width)),
        case("shift_right_logical", lambda a, b: (a & mask) >> min(b & mask, width)),
        case("shift_right_arithmetic", lambda a, b: signed(a) >> min(b & mask, width)),
        *(
            case("convert_element_type", int, 1, lambda x, to=to: x.astype(to), to)
            for to in ("int16", "uint64")
        ),
    ]


def arrays(dtype):
    """Odd numbers of the whole range, so that sums and products wrap and no product ends as 0."""
    rng = generator("jax integers")
    x = rng.integers(0, 2**64, (40, 64), np.uint64).astype(dtype) | 1
    x[5:] = rng.permuted(np.resize(x[:5], x[5:].shape), axis=0)  # ties
    index = np.int32([3, 0, 3, 3, 9, 0] * 6 + [1, 2, 2, 1])

    def case(name, function, expected):
        return Case(f"{name} of {dtype}", function, (x,), expected)

    def reduced(name, ufunc):
        function = functools.partial(getattr(lax, f"reduce_{name}"), axes=(0,))
        return case(f"reduce_{name}", function, lambda x: ufunc.reduce(x, 0, dtype))

    def pooled(name, ufunc, start):
        def function(x):
            combine = getattr(lax, "add" if name == "sum" else name)
            return lax.reduce_window(x, x.dtype.type(start), combine, (4, 1), (4, 1), "VALID")

        def expected(x):
            return ufunc.reduce(x.reshape(10, 4, -1), 1, dtype)

        return case(f"reduce_window_{name}", function, expected)

    def scattered(name, ufunc, method):
        def function(x):  # the promises are false
            return getattr(jnp.asarray(x).at[index], method)(
                x, unique_indices=True, indices_are_sorted=True
            )

        def expected(x):
            ufunc.at(result := x.copy(), index, x)
            return result

        return case(f"scatter-{name}", function, expected)

    def over_lanes(name, ufunc):
        function = jax.vmap(lambda row: getattr(lax, name)(row, "i"), out_axes=None, axis_name="i")
        return case(name, function, lambda x: ufunc.reduce(x, 0, dtype))

    ends = np.iinfo(dtype)
    sums = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
    logic = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    return [
        *itertools.starmap(reduced, (sums | logic).items()),
        *(
            case(f"cum{name}", getattr(lax, f"cum{name}"), lambda x, f=f: f.accumulate(x, 0, dtype))
            for name, f in sums.items()
        ),
        pooled("sum", np.add, 0),
        pooled("max", np.maximum, ends.min),
        pooled("min", np.minimum, ends.max),
        scattered("add", np.add, "add"),
        scattered("sub", np.subtract, "subtract"),
        scattered("mul", np.multiply, "multiply"),
        scattered("max", np.maximum, "max"),
        scattered("min", np.minimum, "min"),
        over_lanes("pmax", np.maximum),
        over_lanes("pmin", np.minimum),
        *([over_lanes("psum", np.add)] if ends.bits == 64 else []),
        case("argmax", lambda x: jnp.argmax(x, 0), lambda x: x.argmax(0)),
        case("argmin", lambda x: jnp.argmin(x, 0), lambda x: x.argmin(0)),
        case("dot_general", lambda x: x @ x.T, lambda x: x @ x.T),
        case(
            "dot_general to int32",
            lambda x: jnp.matmul(x, x.T, preferred_element_type=np.result_type(x, np.int32)),
            lambda x: x.astype(np.result_type(x, np.int32)) @ x.T,
        ),
        case("iota", lambda x: lax.iota(dtype, 300), lambda x: np.arange(300).astype(dtype)),
        case(
            "gather out of range",
            lambda x: x.at[index * 5].get(mode="promise_in_bounds"),
            lambda x: x[np.minimum(index * 5, 39)],
        ),
        case(
            "scatter out of range",
            lambda x: x.at[np.int32([40, 99])].set(x[:2], mode="promise_in_bounds"),
            lambda x: x,
        ),
    ]


def _threefry(key, counts):
    """Threefry-2x32 of 20 rounds (Salmon et al., 2011), with a 64-bit count as each block."""
    keys = np.uint32([*key, key[0] ^ key[1] ^ 0x1BD11BDA])
    a, b = np.zeros(len(counts), np.uint32) + keys[0], np.uint32(counts) + keys[1]
    for group in range(5):
        for turn in (17, 29, 16, 24) if group % 2 else (13, 15, 26, 6):
            a = a + b
            b = (b << turn | b >> 32 - turn) ^ a
        a, b = a + keys[(group + 1) % 3], b + keys[(group + 2) % 3] + np.uint32(group + 1)
    return np.stack([a, b], axis=1)


def keys():
    random, seed = jax.random, np.uint32(12345)

    def case(name, function, expected):
        def through_data(seed):
            return function(random.clone(random.wrap_key_data(random.key_data(random.key(seed)))))

        return Case(name, through_data, (seed,), lambda seed: expected([0, int(seed)]))

    drawing = ("bits", "seed", "wrap", "unwrap", "clone")
    return [
        *(
            case(
                name,
                lambda key: random.bits(key, (99,), np.uint32),
                lambda key: np.bitwise_xor.reduce(_threefry(key, range(99)), 1),
            )
            for name in ("threefry2x32", "iota_2x32_shape", *(f"random_{n}" for n in drawing))
        ),
        case(
            "random_split",
            lambda key: random.key_data(random.split(key, 5)),
            lambda key: _threefry(key, range(5)),
        ),
        case(
            "random_fold_in",
            lambda key: random.key_data(random.fold_in(key, 77)),
            lambda key: _threefry(key, [77])[0],
        ),
    ]


def from_floats(source):
    """Around every integer type's ends, and far past them."""
    powers = np.ldexp(1.0, [0, 3, 4, 7, 8, 15, 16, 31, 32, 63, 64, 100])
    with np.errstate(over="ignore"):
        x = np.r_[0, 0.5, powers, powers - 0.5, np.inf, np.nan].astype(source)
    x = np.r_[x, np.nextafter(x, x.dtype.type(0))]
    x = np.r_[x, -x]

    def case(target):
        ends = jnp.iinfo(target)

        def expected(x):
            numbers = np.nan_to_num(x.astype(np.float64)).tolist()
            return wrapped([min(max(int(a), ends.min), ends.max) for a in numbers], target)

        name = f"convert_element_type from {source} to {target}"
        return Case(name, lambda x: x.astype(target), (x,), expected)

    return [case(f"{sign}int{width}") for sign in ("", "u") for width in (8, 16, 32, 64)]
