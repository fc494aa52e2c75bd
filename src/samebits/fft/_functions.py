"""The public transforms, with the arguments of numpy.fft."""

from typing import Any

from samebits._core.array import ArrayLike
from samebits.fft._arguments import Axes, Lengths, Norm, along_axes, along_axis


def fft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None
) -> Any:
    """The discrete Fourier transform along an axis, which is first cut or padded to length n."""
    return along_axis("fft", a, n, axis, norm, out)


def ifft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None
) -> Any:
    """The inverse of `fft`."""
    return along_axis("ifft", a, n, axis, norm, out)


def rfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None
) -> Any:
    """The first n // 2 + 1 elements of the transform of real numbers."""
    return along_axis("rfft", a, n, axis, norm, out)


def irfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None
) -> Any:
    """The inverse of `rfft`: n real numbers, by default 2 (m - 1) for m given."""
    return along_axis("irfft", a, n, axis, norm, out)


def hfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None
) -> Any:
    """The real transform, of length n, of a Hermitian signal whose first half is given."""
    return along_axis("hfft", a, n, axis, norm, out)


def ihfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None
) -> Any:
    """The inverse of `hfft`."""
    return along_axis("ihfft", a, n, axis, norm, out)


def fft2(
    a: ArrayLike, s: Lengths = None, axes: Axes = (-2, -1), norm: Norm = None, out: Any = None
) -> Any:
    """`fft` along two axes, the last named first, with the lengths s."""
    return along_axes("fft2", a, s, axes, norm, out)


def ifft2(
    a: ArrayLike, s: Lengths = None, axes: Axes = (-2, -1), norm: Norm = None, out: Any = None
) -> Any:
    """The inverse of `fft2`."""
    return along_axes("ifft2", a, s, axes, norm, out)


def rfft2(
    a: ArrayLike, s: Lengths = None, axes: Axes = (-2, -1), norm: Norm = None, out: Any = None
) -> Any:
    """`rfft` along the last named of two axes, and then `fft` along the rest."""
    return along_axes("rfft2", a, s, axes, norm, out)


def irfft2(
    a: ArrayLike, s: Lengths = None, axes: Axes = (-2, -1), norm: Norm = None, out: Any = None
) -> Any:
    """The inverse of `rfft2`. s is the shape of the result along the axes."""
    return along_axes("irfft2", a, s, axes, norm, out)


def fftn(
    a: ArrayLike, s: Lengths = None, axes: Axes = None, norm: Norm = None, out: Any = None
) -> Any:
    """`fft` along several axes, the last named first, with the lengths s."""
    return along_axes("fftn", a, s, axes, norm, out)


def ifftn(
    a: ArrayLike, s: Lengths = None, axes: Axes = None, norm: Norm = None, out: Any = None
) -> Any:
    """The inverse of `fftn`."""
    return along_axes("ifftn", a, s, axes, norm, out)


def rfftn(
    a: ArrayLike, s: Lengths = None, axes: Axes = None, norm: Norm = None, out: Any = None
) -> Any:
    """`rfft` along the last named of several axes, and then `fft` along the rest."""
    return along_axes("rfftn", a, s, axes, norm, out)


def irfftn(
    a: ArrayLike, s: Lengths = None, axes: Axes = None, norm: Norm = None, out: Any = None
) -> Any:
    """The inverse of `rfftn`. s is the shape of the result along the axes."""
    return along_axes("irfftn", a, s, axes, norm, out)
