"""One cycle of each solver of docs/solvers.md on a complex system, from the exact oracle."""

import math

import complex_oracle as exact
import numpy as np


def inner(u, v):
    return complex(exact.vecdot(u, v, dtype=np.complex128))


def norm(v):
    return float(exact.norm(v, dtype=np.float64))


def fma(scalar, u, v):
    dtype = u.dtype if isinstance(scalar, complex) else u.real.dtype
    return exact.fma(np.array(scalar, dtype), u, v)


def times(a, b):
    return complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def over(a, b):
    return complex(exact.divide(np.array(a), np.array(b)))


def cg(a, precondition, r, steps):
    d, p = np.zeros_like(r), precondition(r)
    rho = inner(r, p).real
    for _ in range(steps):
        q = exact.matmul(a, p)
        alpha = rho / inner(p, q).real
        d, r = fma(alpha, p, d), fma(-alpha, q, r)
        z = precondition(r)
        p, rho = fma(inner(r, z).real / rho, p, z), inner(r, z).real
    return d


def bicgstab(a, precondition, r, steps):
    d, shadow, p, rho = np.zeros_like(r), r, r, inner(r, r)
    for _ in range(steps):
        y = precondition(p)
        v = exact.matmul(a, y)
        alpha = over(rho, inner(shadow, v))
        s = fma(-alpha, v, r)
        z = precondition(s)
        t = exact.matmul(a, z)
        omega = over(over(inner(t, s), norm(t)), norm(t))
        d, r = fma(omega, z, fma(alpha, y, d)), fma(-omega, t, s)
        beta = times(over(inner(shadow, r), rho), over(alpha, omega))
        p, rho = fma(beta, fma(-omega, v, p), r), inner(shadow, r)
    return d


def gmres(a, precondition, w, steps):
    basis, rotations, h, g = [], [], {}, {0: norm(w)}
    for j in range(steps):
        basis.append(exact.divide(w, np.array(norm(w), w.real.dtype)))
        w = exact.matmul(a, precondition(basis[j]))
        for i in range(j + 1):
            h[i, j] = inner(basis[i], w)
            w = fma(-h[i, j], basis[i], w)
        for i, (c, s) in enumerate(rotations):
            upper, lower = h[i, j], h[i + 1, j]
            h[i, j] = times(c.conjugate(), upper) + times(s, lower)
            h[i + 1, j] = times(c, lower) - times(s, upper)
        legs = h[j, j].real, h[j, j].imag, norm(w)
        m = max(map(abs, legs))
        p, q, r = (leg / m for leg in legs)
        length = m * math.sqrt(p * p + q * q + r * r)
        c, s = over(h[j, j], length), norm(w) / length
        rotations.append((c, s))
        h[j, j], g[j], g[j + 1] = length, times(c.conjugate(), g[j]), -s * g[j]
    y, u = {}, np.zeros_like(w)
    for i in reversed(range(steps)):
        remainder = g[i]
        for k in range(steps - 1, i, -1):
            remainder -= times(h[i, k], y[k])
        y[i] = over(remainder, h[i, i])
        u = fma(y[i], basis[i], u)
    return precondition(u)
