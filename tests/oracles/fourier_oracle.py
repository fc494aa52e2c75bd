"""The transforms of docs/fft.md, step by step, with MPFR's roots and fused multiply-adds.

Functions work along the last axis. Sums and products of parts are NumPy's, which round once.
"""

import functools
import itertools
import math

import gmpy2
import numpy as np

LONGEST_WHOLE, LONGEST_SECTION = 4096, 1024
WIDE = gmpy2.context(precision=320)
PI = WIDE.const_pi()


@functools.cache
def _context(dtype):
    return gmpy2.ieee(8 * np.dtype(dtype).itemsize)


def rounded(value, dtype):
    return np.dtype(dtype).type(float(_context(dtype).plus(value)))


def fma(a, b, c):
    shape, once = np.broadcast_shapes(a.shape, b.shape, c.shape), _context(c.dtype).fma
    operands = (np.broadcast_to(x, shape).ravel().tolist() for x in (a, b, c))
    return np.array(list(map(float, map(once, *operands))), c.dtype).reshape(shape)


def pair(real, imaginary):
    z = np.empty(np.broadcast_shapes(real.shape, imaginary.shape), f"c{2 * real.itemsize}")
    z.real, z.imag = real, imaginary
    return z


def conjugate(z):
    return pair(z.real, 0 - z.imag)


def times(z, w):
    return pair(fma(z.real, w.real, -(z.imag * w.imag)), fma(z.imag, w.real, z.real * w.imag))


def scaled(z, factor):
    return pair(z.real * factor, z.imag * factor)


@functools.cache
def _root(power, order, dtype):
    sine, cosine = WIDE.sin_cos(WIDE.div(WIDE.mul(PI, -2 * power), order))
    return complex(*(0 if abs(x) < 1e-80 else rounded(x, dtype) for x in (cosine, sine)))


def roots(powers, order, like):
    """e^(-2 pi i power / order), in the complex type of `like`."""
    powers, part = np.asarray(powers) % order, like.real.dtype
    found = [_root(power, order, part) for power in powers.ravel().tolist()]
    return np.array(found, like.dtype).reshape(powers.shape)


def prime_factors(n):
    least = next((p for p in range(2, math.isqrt(n) + 1) if n % p == 0), n)
    return [least, *prime_factors(n // least)] if n > 1 else []


def radices(n):
    primes = prime_factors(n)
    twos = primes.count(2)
    even = np.array_split(primes[:twos], math.ceil(twos / 4)) if twos else []
    return [int(np.prod(group)) for group in even] + primes[twos:]


def sections(n):
    for count in itertools.count(2):
        products = [1] * count
        for prime in reversed(prime_factors(n)):
            products[np.argmin(products)] *= prime
        if max(products) <= max(LONGEST_SECTION, *prime_factors(n)):
            return products


def even_butterfly(x):
    radix, part = len(x), x[0].real.dtype
    if radix == 1:
        return x
    sums, differences = [], []
    for k, (e, o) in enumerate(zip(even_butterfly(x[::2]), even_butterfly(x[1::2]), strict=True)):
        turn = 16 * k // radix
        while turn > 2:
            o, turn = pair(o.imag, -o.real), turn - 4
        if turn == 0:
            sums.append(e + o)
            differences.append(e - o)
            continue
        angle = WIDE.div(WIDE.mul(PI, turn), 8)
        c, t = rounded(WIDE.sin(angle), part), rounded(WIDE.cot(angle), part)
        u, v = fma(t, o.real, o.imag), fma(t, o.imag, -o.real)
        sums.append(pair(fma(c, u, e.real), fma(c, v, e.imag)))
        differences.append(pair(fma(-c, u, e.real), fma(-c, v, e.imag)))
    return sums + differences


def _in_chains(factors, terms, start=None):
    total = None
    for first in range(0, len(terms), 8):
        chain = start if first == 0 else None
        for f, z in zip(factors[first : first + 8], terms[first : first + 8], strict=True):
            if chain is None:
                chain = scaled(z, f)
            else:
                chain = pair(fma(f, z.real, chain.real), fma(f, z.imag, chain.imag))
        total = chain if total is None else total + chain
    return total


def odd_butterfly(x):
    radix = len(x)
    half = range(1, radix // 2 + 1)
    w = roots(np.outer(half, range(radix // 2 + 1)), radix, x[0])  # by j, and then by k
    a = _in_chains(w.real, [(x[j] + x[-j])[..., None] for j in half], x[0][..., None])
    b = _in_chains(w.imag, [(x[j] - x[-j])[..., None] for j in half])
    low, high = pair(a.real - b.imag, a.imag + b.real), pair(a.real + b.imag, a.imag - b.real)
    return [a[..., 0], *(low[..., k] for k in half), *(high[..., k] for k in reversed(half))]


def _decimated(z, count):
    """Along a new last but one axis, z[0::count], z[1::count], ..."""
    return z.reshape(*z.shape[:-1], z.shape[-1] // count, count).swapaxes(-1, -2)


def by_stages(z, stages):
    if not stages:
        return z
    n, radix = z.shape[-1], stages[-1]
    x = list(np.moveaxis(by_stages(_decimated(z, radix), stages[:-1]), -2, 0))
    if n > radix:
        x[1:] = [times(x[j], roots(j * np.arange(n // radix), n, z)) for j in range(1, radix)]
    return np.concatenate(odd_butterfly(x) if radix % 2 else even_butterfly(x), -1)


def by_sections(z, factors):
    n, last = z.shape[-1], factors[-1]
    if len(factors) == 1:
        return by_stages(z, radices(n))
    x = by_sections(_decimated(z, last), factors[:-1])
    j, k = np.ogrid[:last, : n // last]
    low = k % 2 ** max(math.ceil(math.log2(n // last) / 2), 4)
    x = times(times(x, roots(j * low, n, z)), roots(j * (k - low), n, z))
    return by_stages(x.swapaxes(-1, -2), radices(last)).swapaxes(-1, -2).reshape(z.shape)


def is_direct(n):
    p = max(prime_factors(n), default=1)
    return p <= 44 * n.bit_length() or (p * p <= 2 * n and p <= 2048)


def forward(z):
    n = z.shape[-1]
    if is_direct(n):
        return by_sections(z, [n] if n <= LONGEST_WHOLE else sections(n))
    least = 2 * n - 2 if 2 * n - 2 <= LONGEST_WHOLE else 5 * n // 2
    m = min(k for odd in (1, 3, 5) for power in range(40) if (k := odd << power) >= least)
    chirp = roots(np.arange(n) ** 2, 2 * n, z)
    wrapped = fitted(conjugate(chirp), m)
    wrapped[m - n + 1 :] = conjugate(chirp)[:0:-1]
    spectrum = scaled(forward(wrapped), rounded(WIDE.div(1, m), z.real.dtype))
    product = times(forward(fitted(times(z, chirp), m)), spectrum)
    return times(conjugate(forward(conjugate(product))[..., :n]), chirp)


def fitted(x, n):
    result = np.zeros((*x.shape[:-1], n), x.dtype)
    result[..., : x.shape[-1]] = x[..., :n]
    return result


def _real_butterflies(z):
    """P and Q of docs/fft.md, for k up to m / 2, from m + 1 elements."""
    m = z.shape[-1] - 1
    k = np.arange(m // 2 + 1)
    w = roots(k % 4096, 2 * m, z)
    w[4096:] = times(w[4096:], roots(k - k % 4096, 2 * m, z)[4096:])
    a, b = z[..., k], conjugate(z[..., m - k])
    t = times(a - b, pair(0.5 + 0.5 * w.imag, -0.5 * w.real))
    return b + t, a - t


def _joined(low, high, m):
    z = np.empty((*low.shape[:-1], m + 1), low.dtype)
    z[..., ::-1][..., : m // 2 + 1] = conjugate(high)
    z[..., : m // 2 + 1] = low
    return z


def from_real(x):
    n = x.shape[-1]
    if n % 2:
        z = forward(pair(x, np.zeros_like(x)))[..., : n // 2 + 1]
    else:
        z = forward(pair(x[..., ::2], x[..., 1::2]))
        z = _joined(*_real_butterflies(np.concatenate([z, z[..., :1]], -1)), n // 2)
        z.imag[..., -1] = 0
    z.imag[..., 0] = 0
    return z


def to_real(z, n, scale):
    z = z.copy()
    z.imag[..., [0] if n % 2 else [0, -1]] = 0
    if n % 2 or not is_direct(n // 2):
        return (
            forward(np.concatenate([z, conjugate(z[..., (n - 1) // 2 : 0 : -1])], -1)).real * scale
        )
    p, q = _real_butterflies(z)
    z = forward(_joined(q, p, n // 2)[..., :-1])
    return np.stack([z.real, z.imag], -1).reshape(*z.shape[:-1], n) * (2 * scale)


def _one_nan(x):
    parts = np.ascontiguousarray(x).view(x.real.dtype)
    return np.where(np.isnan(parts), parts.dtype.type(np.nan), parts).view(x.dtype)


def _along(kind, is_inverse, a, n=None, axis=-1, norm=None):
    x = np.moveaxis(a, axis, -1)
    n = n or (2 * x.shape[-1] - 2 if kind == "to real" else x.shape[-1])
    divides = norm == "forward" if not is_inverse else norm in (None, "backward")
    exactly = WIDE.rec_sqrt(n) if norm == "ortho" else WIDE.div(1, n if divides else 1)
    scale = rounded(exactly, x.real.dtype)
    flip = conjugate if is_inverse else lambda z: z
    with np.errstate(all="ignore"):
        z = pair(x.real, x.imag)
        if kind == "from real":
            result = flip(scaled(from_real(fitted(x, n)), scale))
        elif kind == "to real":
            result = to_real(flip(fitted(z, n // 2 + 1)), n, scale)
        else:
            result = flip(scaled(forward(flip(fitted(z, n))), scale))
        return np.moveaxis(_one_nan(result), -1, axis)


def _along_each(kind, is_inverse, a, s=None, axes=None, norm=None):
    axes = range(-(len(s) if s else a.ndim), 0) if axes is None else axes
    *others, last = zip(s or [None] * len(axes), axes, strict=True)
    steps = [("complex", n, axis) for n, axis in reversed(others)]
    steps.insert(len(steps) if kind == "to real" else 0, (kind, *last))
    for own, n, axis in steps:
        a = _along(own, is_inverse, a, n, axis, norm)
    return a


_KINDS = {
    "fft": ("complex", False),
    "ifft": ("complex", True),
    "rfft": ("from real", False),
    "irfft": ("to real", True),
}
TRANSFORMS = {
    **{name: functools.partial(_along, *kind) for name, kind in _KINDS.items()},
    **{f"{name}n": functools.partial(_along_each, *kind) for name, kind in _KINDS.items()},
    "hfft": functools.partial(_along, "to real", False),
    "ihfft": functools.partial(_along, "from real", True),
}
