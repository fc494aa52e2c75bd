"""The stock array libraries on this machine, each on the CPU and on the first GPU."""

import importlib
import importlib.util
import inspect
import os
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Stock:
    """One library on one device. This base class is NumPy, with SciPy for sparse matrices."""

    name = "NumPy/SciPy"

    def __init__(self, namespace: Any, release: str, device: str) -> None:
        self.namespace = namespace  # has sqrt and its kin
        self.release = release
        self.device = device

    def put(self, array: NDArray[Any]) -> Any:
        return array.copy()

    def get(self, array: Any) -> NDArray[Any]:
        return np.asarray(array)

    def put_sparse(self, csc: Any) -> Any:
        return csc

    def float64(self) -> AbstractContextManager[object]:
        """Within this block the library can hold float64."""
        return nullcontext()

    def sample(self, probabilities: Any, n: int, seed: int) -> Any:
        """Indices, drawn with replacement."""
        return np.random.default_rng(seed).choice(len(probabilities), n, p=probabilities)

    def jacobi_cg(self, a: Any, diagonal: Any, b: Any, rtol: float, maxiter: int) -> Any:
        from scipy.sparse.linalg import LinearOperator, cg

        jacobi = LinearOperator(a.shape, matvec=lambda r: r / diagonal, dtype=b.dtype)
        return cg(a, b, rtol=rtol, maxiter=maxiter, M=jacobi)[0]


class _Torch(Stock):
    name = "PyTorch"

    def put(self, array: NDArray[Any]) -> Any:
        return self.namespace.tensor(array, device=self.device)

    def get(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.cpu().numpy())

    def put_sparse(self, csc: Any) -> Any:
        csr = csc.tocsr()  # PyTorch would convert CSC at every product
        parts = (self.put(part) for part in (csr.indptr, csr.indices, csr.data))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "in beta state"
            return self.namespace.sparse_csr_tensor(*parts, size=csr.shape)

    def sample(self, probabilities: Any, n: int, seed: int) -> Any:
        generator = self.namespace.Generator(self.device).manual_seed(seed)
        return self.namespace.multinomial(probabilities, n, replacement=True, generator=generator)

    def jacobi_cg(self, a: Any, diagonal: Any, b: Any, rtol: float, maxiter: int) -> Any:
        """PyTorch has no cg, so this is the textbook loop in its operators."""
        x, r, p = self.namespace.zeros_like(b), b, b / diagonal
        rho, tolerance = r @ p, rtol * b.norm()
        for _ in range(maxiter):
            q = a @ p
            alpha = rho / (p @ q)
            x, r = x + alpha * p, r - alpha * q
            if r.norm() <= tolerance:
                break
            z = r / diagonal
            previous_rho, rho = rho, r @ z
            p = z + rho / previous_rho * p
        return x


class _Jax(Stock):
    name = "JAX"

    def __init__(self, jax: Any, device: Any) -> None:
        label = "cpu" if device.platform == "cpu" else f"cuda:{device.id}"
        super().__init__(importlib.import_module("jax.numpy"), f"JAX {jax.__version__}", label)
        self._jax = jax
        self._device = device
        self._compiled_cg = jax.jit(self._cg, static_argnums=(3, 4))

    def put(self, array: NDArray[Any]) -> Any:
        return self._jax.device_put(array, self._device)

    def put_sparse(self, csc: Any) -> Any:
        from jax.experimental.sparse import BCOO

        coo = csc.tocoo()
        indices = np.column_stack([coo.row, coo.col])
        return BCOO((self.put(coo.data), self.put(indices)), shape=coo.shape)

    def float64(self) -> AbstractContextManager[object]:
        home = self._jax if hasattr(self._jax, "enable_x64") else self._jax.experimental
        context: AbstractContextManager[object] = home.enable_x64(True)
        return context

    def sample(self, probabilities: Any, n: int, seed: int) -> Any:
        key = self._jax.device_put(self._jax.random.key(seed), self._device)
        return self._jax.random.choice(key, len(probabilities), (n,), p=probabilities)

    def jacobi_cg(self, a: Any, diagonal: Any, b: Any, rtol: float, maxiter: int) -> Any:
        return self._compiled_cg(a, diagonal, b, rtol, maxiter)

    @staticmethod
    def _cg(a: Any, diagonal: Any, b: Any, rtol: float, maxiter: int) -> Any:
        from jax.scipy.sparse.linalg import cg

        return cg(lambda v: a @ v, b, tol=rtol, maxiter=maxiter, M=lambda r: r / diagonal)[0]


class _CuPy(Stock):
    name = "CuPy"

    def put(self, array: NDArray[Any]) -> Any:
        return self.namespace.asarray(array)

    def get(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.get())

    def put_sparse(self, csc: Any) -> Any:
        from cupyx.scipy.sparse import csc_matrix

        parts = tuple(self.put(part) for part in (csc.data, csc.indices, csc.indptr))
        matrix = csc_matrix(parts, shape=csc.shape)
        matrix.has_canonical_format = csc.has_canonical_format  # saves compiling the test
        return matrix

    def sample(self, probabilities: Any, n: int, seed: int) -> Any:
        return self.namespace.random.RandomState(seed).choice(
            len(probabilities), n, p=probabilities
        )

    def jacobi_cg(self, a: Any, diagonal: Any, b: Any, rtol: float, maxiter: int) -> Any:
        from cupyx.scipy.sparse.linalg import LinearOperator, cg

        jacobi = LinearOperator(a.shape, matvec=lambda r: r / diagonal, dtype=b.dtype)
        keyword = "rtol" if "rtol" in inspect.signature(cg).parameters else "tol"  # before CuPy 14
        return cg(a, b, maxiter=maxiter, M=jacobi, **{keyword: rtol})[0]


def find_stock_libraries() -> tuple[list[Stock], list[str]]:
    """The libraries that work, and a sentence for each one that is installed but does not."""
    import scipy

    # Otherwise JAX takes three quarters of the GPU's memory from the other libraries.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    found = [Stock(np, f"NumPy {np.__version__}, SciPy {scipy.__version__}", "cpu")]
    skipped = []
    for module, on_each_device in _FINDERS.items():
        if importlib.util.find_spec(module) is None:
            continue
        try:
            found += on_each_device(importlib.import_module(module))
        except Exception as error:  # a broken installation or driver can raise anything
            reason = str(error).strip().partition("\n")[0]
            skipped.append(f"{module} is installed, but does not work here: {reason}")
    return found, skipped


def _find_torch(torch: Any) -> list[Stock]:
    devices = ["cpu", "cuda:0"] if torch.cuda.is_available() else ["cpu"]
    return [_Torch(torch, f"PyTorch {torch.__version__}", device) for device in devices]


def _find_jax(jax: Any) -> list[Stock]:
    found: list[Stock] = []
    for platform in ("cpu", "cuda"):
        with suppress(RuntimeError):  # JAX's way to say that it lacks the platform
            found.append(_Jax(jax, jax.devices(platform)[0]))
    return found


def _find_cupy(cupy: Any) -> list[Stock]:
    return [_CuPy(cupy, f"CuPy {cupy.__version__}", f"cuda:{cupy.cuda.runtime.getDevice()}")]


_FINDERS: dict[str, Callable[[Any], list[Stock]]] = {
    "torch": _find_torch,
    "jax": _find_jax,
    "cupy": _find_cupy,
}
