"""The choice of an array library and a device, for the examples that run in any of them."""

import numpy as np

LIBRARIES = ("numpy", "torch", "torch-cuda", "jax", "cupy")


def mover(library):
    """A function that puts a NumPy array in that library. JAX takes its default device."""
    if library.startswith("torch"):
        import torch

        return lambda x: torch.from_numpy(x).to("cuda" if library == "torch-cuda" else "cpu")
    if library == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        return jax.numpy.asarray
    if library == "cupy":
        import cupy

        return cupy.asarray
    return np.asarray
