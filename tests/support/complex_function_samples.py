"""Arguments for the complex elementary functions, and their documented errors."""

import numpy as np

# In ulps. The functions of WHOLE_ONLY have a part that can cancel, so their bound is
# in ulps of the larger part.
BOUNDS = {"complex64": 0.501, "complex128": 4}
WHOLE_ONLY = ("exp2", "expm1", "sigmoid")
_GROWING_WITH_Y = ("sin", "cos", "tan")
_GROWING = ("exp", "exp2", "expm1", "sigmoid", "sinh", "cosh", "tanh", *_GROWING_WITH_Y)


def joined(x, y, dtype):
    with np.errstate(over="ignore"):
        return (
            np.stack(np.broadcast_arrays(x, y), -1)
            .astype(np.finfo(dtype).dtype)
            .view(dtype)
            .ravel()
        )


def arguments(name, dtype, count, rng):
    """`count` of each kind: moderate, of any size, near the unit circle and that around -1, near
    the branch points and the poles, and near the ends of the range.
    """
    limits = np.finfo(dtype)

    def sizes(low, high):
        exponents = rng.integers(low, high, count)
        return np.ldexp(rng.uniform(1, 1.9999, count) * rng.choice([-1, 1], count), exponents)

    least, digits = limits.minexp - limits.nmant, limits.nmant
    turn, unit = rng.uniform(-np.pi, np.pi, count), rng.choice([-1.0, 1.0], count)
    radius = 1 + sizes(-digits - 8, -1)
    edge = np.log(float(limits.max)) / (np.log(2) if name == "exp2" else 1)
    kinds = [
        (sizes(-4, 4), sizes(-4, 4)),
        (sizes(-30, 30), sizes(-30, 30)),
        (sizes(least, limits.maxexp), sizes(least, limits.maxexp)),
        (sizes(least, least + 80), sizes(least, least + 80)),
        (sizes(limits.maxexp - 2, limits.maxexp), sizes(limits.maxexp - 2, limits.maxexp)),
        (radius * np.cos(turn), radius * np.sin(turn)),
        (radius * np.cos(turn) - 1, radius * np.sin(turn)),
        (unit * radius, sizes(-2 * digits, 0)),
        (sizes(-2 * digits, 0), unit * radius),
        (unit, sizes(least, 0)),
        (sizes(least, 0), unit),
        (sizes(-2 * digits, 0), np.pi / 2 * rng.integers(-9, 9, count) * radius),
        (unit * edge * rng.uniform(0.98, 1.07, count), sizes(-4, 4)),
        (edge * rng.uniform(1, 2.1, count), sizes(least, 0)),
    ]
    x, y = (np.concatenate(parts) for parts in zip(*kinds, strict=True))
    if name in _GROWING:  # further out nothing changes, and MPC takes long
        x = np.where(abs(x) > 2.2 * edge, np.fmod(x, 2.2 * edge), x)
    if name == "exp2":
        y = np.fmod(y, 2.0**53)
    return joined(*((y, x) if name in _GROWING_WITH_Y else (x, y)), dtype)


def special_values(dtype):
    """Every pair of zeros, infinities, NaN, and numbers on each side of the branch points."""
    sizes = np.array([0, 0.5, 1, 2, np.inf])
    values = np.concatenate([sizes, -sizes, [np.nan]])
    return joined(values[:, None], values, dtype)
