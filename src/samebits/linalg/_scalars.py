"""Arithmetic on the solvers' scalars, which are float64 or complex128.

Python's own complex products and quotients differ between its versions and compilers.
"""

from samebits._primitives import plain


def times(a: complex, b: complex) -> complex:
    if type(a) is not complex:
        return complex(a * b.real, a * b.imag) if type(b) is complex else a * b
    if type(b) is not complex:
        return times(b, a)
    return complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def over(a: complex, b: complex) -> complex:
    if type(b) is complex:
        return complex(plain.divide(a, b))
    return complex(a.real / b, a.imag / b) if type(a) is complex else a / b
