"""Putting NumPy data into each array library and device."""

import contextlib
import importlib.util
import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from samebits import _arrays
from samebits._primitives.sparse.prepared import from_parts


class Place:
    """`place(x)` copies x into one library and device, with x's strides where those can be kept."""

    slow = False  # the emulator wants small inputs
    compiles_each_shape = False  # JAX wants few shapes

    def __init__(self, name):
        self.name = name
        self.device = "cuda" if name.endswith(("cuda", "cupy")) else "cpu"

    def activated(self):
        return contextlib.nullcontext()

    def sparse(self, matrix):
        """A SciPy matrix in this library, with its duplicates and the order of its entries."""
        return from_parts(matrix.format, matrix.shape, *map(self, sparse_parts(matrix)))

    def holds(self, result):
        """Whether a result is in this library and on this device."""
        ours, theirs = _arrays.describe(self(np.zeros(1))), _arrays.describe_any(result)
        return (ours.library.name, ours.device) == (theirs.library.name, theirs.device)


def sparse_parts(matrix):
    if matrix.format == "coo":
        return matrix.data, matrix.row, matrix.col
    return matrix.data, matrix.indptr, matrix.indices


def _span(x):
    """A copy of the memory that x reaches, and the position in it of x's first element."""
    steps = [stride // x.itemsize for stride in x.strides]
    reach = [step * (n - 1) for step, n in zip(steps, x.shape, strict=True)]
    lowest = x[(*(slice(None, None, -1 if step < 0 else 1) for step in steps), ...)]
    length = sum(map(abs, reach)) + 1 if x.size else 0
    words = lowest if x.dtype.kind == "c" else lowest.view(f"u{x.itemsize}")
    flat = as_strided(words, (length,), (x.itemsize,))
    return flat.copy(), -sum(r for r in reach if r < 0) if x.size else 0


class NumPyPlace(Place):
    def __call__(self, x):
        x = np.asarray(x)
        if x.size == 0:
            return x.copy()
        flat, first = _span(x)
        return np.ndarray(x.shape, x.dtype, flat, first * x.itemsize, x.strides)

    def sparse(self, matrix):
        return matrix.copy()

    def holds(self, result):
        return isinstance(result, np.ndarray | np.generic)


class TorchPlace(Place):
    def activated(self):
        import torch

        if self.device == "cuda" and not torch.cuda.is_available():
            pytest.skip("this build of PyTorch has no CUDA")
        return super().activated()

    def __call__(self, x):
        import torch

        x = np.asarray(x)
        if x.size == 0 or min(x.strides, default=0) < 0:  # PyTorch has no negative strides
            x = x.copy()
        dtype = getattr(torch, x.dtype.name)
        if x.size == 0:
            return torch.empty(x.shape, dtype=dtype, device=self.device)
        flat = torch.from_numpy(_span(x)[0].view(np.uint8)).to(self.device).view(dtype)
        return flat.as_strided(x.shape, [stride // x.itemsize for stride in x.strides])

    def sparse(self, matrix):
        import torch

        values, first, second = map(self, sparse_parts(matrix))
        options = {"size": matrix.shape, "check_invariants": False}
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "in beta state"
            if matrix.format == "coo":
                index = torch.stack([first, second]).long()
                return torch.sparse_coo_tensor(index, values, **options)
            build = getattr(torch, f"sparse_{matrix.format}_tensor")
            return build(first, second, values, **options)

    def holds(self, result):
        import torch

        return isinstance(result, torch.Tensor) and result.device.type == self.device


class CuPyPlace(Place):
    def __call__(self, x):
        import cupy

        x = np.asarray(x)
        if x.size == 0:
            return cupy.empty(x.shape, x.dtype)
        flat, first = _span(x)
        return cupy.ndarray(
            x.shape, x.dtype, cupy.asarray(flat).data + first * x.itemsize, x.strides
        )

    def sparse(self, matrix):
        import cupyx.scipy.sparse

        values, first, second = map(self, sparse_parts(matrix))
        parts = (values, (first, second)) if matrix.format == "coo" else (values, second, first)
        return getattr(cupyx.scipy.sparse, f"{matrix.format}_matrix")(parts, shape=matrix.shape)

    def holds(self, result):
        import cupy

        return isinstance(result, cupy.ndarray)


class JaxPlace(Place):
    compiles_each_shape = True

    @contextlib.contextmanager
    def activated(self):
        import jax

        try:
            self.target = jax.devices(self.device)[0]
        except RuntimeError:
            pytest.skip("this installation of JAX has no CUDA")
        before = jax.config.jax_enable_x64
        jax.config.update("jax_enable_x64", True)
        try:
            yield
        finally:
            jax.config.update("jax_enable_x64", before)

    def __call__(self, x):
        import jax

        return jax.device_put(np.array(x, order="C"), self.target)

    def sparse(self, matrix):
        """Always BCOO, the one JAX format that samebits takes."""
        from jax.experimental.sparse import BCOO

        coo = matrix.tocoo()
        return BCOO((self(coo.data), self(np.stack([coo.row, coo.col], 1))), shape=coo.shape)

    def holds(self, result):
        import jax

        return isinstance(result, jax.Array) and result.devices() == {self.target}


class OwnCudaPlace(Place):
    def __call__(self, x):
        return _arrays.place(np.asarray(x), "cuda")


class EmulatedPlace(Place):
    slow = True

    def __call__(self, x):
        import emulator

        return emulator.place(np.asarray(x))


def _present():
    gpu = any(device.startswith("cuda") for device in _arrays.available_devices())
    candidates = [
        (NumPyPlace("numpy"), "numpy"),
        (TorchPlace("torch-cpu"), "torch"),
        (JaxPlace("jax-cpu"), "jax"),
        (TorchPlace("torch-cuda"), "torch"),
        (CuPyPlace("cupy"), "cupy"),
        (JaxPlace("jax-cuda"), "jax"),
        (OwnCudaPlace("cuda"), "samebits"),
    ]
    if not gpu:  # a real GPU runs the same kernels, and the emulator would only add its build time
        candidates.append((EmulatedPlace("emulated"), "emulator"))
    return {
        place.name: place
        for place, module in candidates
        if (gpu or place.device == "cpu") and importlib.util.find_spec(module)
    }


PLACES = _present()
