"""The formulas of docs/solvers.md in rational arithmetic, sharing no code with the package."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np


class Formulas:
    """Solves with a dense matrix of finite entries, for systems that do not break down."""

    def __init__(self, a, jacobi):
        self.info = ml_dtypes.finfo(a.dtype)
        self.residual_info = self.info if a.dtype.itemsize > 2 else np.finfo(np.float32)
        self.a = [[Fraction(float(entry)) for entry in row] for row in a]
        self.jacobi = jacobi
        self.zeros = [Fraction(0)] * len(a)

    def solve(self, steps, b, x0, rtol, iteration_limit):
        b, x = ([Fraction(float(entry)) for entry in v] for v in (b, x0))
        tolerance = rtol * norm(b)
        r = self.residual(b, x)
        history, demand = [norm(r)], 1
        while history[-1] > tolerance and len(history) <= iteration_limit:
            goal = max(tolerance / demand, float(self.info.eps) * history[-1])
            exponent = min(max(math.frexp(history[-1])[1], self.info.minexp), -self.info.minexp)
            scale = 2.0**exponent
            for estimate, correction in steps(self.divide(r, scale)):
                history.append(estimate * scale)
                d = correction
                if history[-1] <= goal:
                    demand = min(2 * demand, 16)
                    break
                if len(history) > iteration_limit:
                    break
            x = self.fma(scale, d, x)
            r = self.residual(b, x)
            history[-1] = norm(r)
        return [float(entry) for entry in x], history

    def cg(self, r):
        d, p = self.zeros, self.precondition(r)
        rho = dot(r, p)
        while True:
            q = self.times(p)
            alpha = rho / dot(p, q)
            d, r = self.fma(alpha, p, d), self.fma(-alpha, q, r)
            yield math.sqrt(dot(r, r)), d
            z = self.precondition(r)
            p, rho = self.fma(dot(r, z) / rho, p, z), dot(r, z)

    def bicgstab(self, r):
        d, shadow, p, rho = self.zeros, r, r, dot(r, r)
        while True:
            y = self.precondition(p)
            v = self.times(y)
            alpha = rho / dot(shadow, v)
            s = self.fma(-alpha, v, r)
            z = self.precondition(s)
            t = self.times(z)
            omega = dot(t, s) / norm(t) / norm(t) if any(t) else 0.0
            d, r = self.fma(omega, z, self.fma(alpha, y, d)), self.fma(-omega, t, s)
            yield norm(r), d
            beta = dot(shadow, r) / rho * (alpha / omega)
            p, rho = self.fma(beta, self.fma(-omega, v, p), r), dot(shadow, r)

    def gmres(self, r, restart):
        basis, rotations, h, g = [], [], {}, {0: norm(r)}
        w = r
        for j in range(restart):
            basis.append(self.divide(w, norm(w)))
            w = self.times(self.precondition(basis[j]))
            for i in range(j + 1):
                h[i, j] = dot(basis[i], w)
                w = self.fma(-h[i, j], basis[i], w)
            for i, (c, s) in enumerate(rotations):
                h[i, j], h[i + 1, j] = c * h[i, j] + s * h[i + 1, j], c * h[i + 1, j] - s * h[i, j]
            m = max(abs(h[j, j]), norm(w))
            length = m * math.sqrt((h[j, j] / m) * (h[j, j] / m) + (norm(w) / m) * (norm(w) / m))
            c, s = h[j, j] / length, norm(w) / length
            rotations.append((c, s))
            h[j, j], g[j], g[j + 1] = length, c * g[j], -s * g[j]

            y, u = {}, self.zeros
            for i in range(j, -1, -1):
                remainder = g[i]
                for k in range(j, i, -1):
                    remainder -= h[i, k] * y[k]
                y[i] = remainder / h[i, i]
                u = self.fma(y[i], basis[i], u)
            yield abs(g[j + 1]), self.precondition(u)

    def fma(self, scalar, u, v):
        scalar = rounded(scalar, self.info)
        return [rounded(scalar * p + q, self.info) for p, q in zip(u, v, strict=True)]

    def divide(self, u, scalar):
        return [rounded(p / rounded(scalar, self.info), self.info) for p in u]

    def times(self, u):
        return [rounded(exact_dot(row, u), self.info) for row in self.a]

    def residual(self, b, x):
        pairs = zip(b, self.a, strict=True)
        return [rounded(entry - exact_dot(row, x), self.residual_info) for entry, row in pairs]

    def precondition(self, u):
        return [rounded(p / self.a[i][i], self.info) for i, p in enumerate(u)] if self.jacobi else u


def rounded(value, info):
    exponent = max(math.frexp(value)[1] - 1, info.minexp)
    unit = Fraction(2) ** (exponent - info.nmant)
    return round(Fraction(value) / unit) * unit


def exact_dot(u, v):
    return sum(p * q for p, q in zip(u, v, strict=True))


def dot(u, v):
    return float(exact_dot(u, v))


def norm(u):
    """Rounded once: the root is taken to over 1,200 bits, and marked if it is inexact."""
    square = Fraction(exact_dot(u, u)) * 4**1200
    root = math.isqrt(math.floor(square))
    return float(Fraction(2 * root + (root * root != square), 2**1201))
