"""Four reported failures, in plain JAX. Run it with python, and then with `samebits run`."""

import hashlib

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.experimental.sparse import BCOO
from jax.scipy.sparse.linalg import cg

on_gpu = jax.default_backend() == "gpu"
rng = np.random.default_rng(0)

z = jnp.asarray(rng.random(100_000, np.float32) + 0.01)
print("x / x is not 1:", int((z / z != 1).sum()))

a = jnp.asarray(rng.standard_normal((11_111_111 if on_gpu else 50_000, 20), np.float32))
b = jnp.asarray(rng.standard_normal((20, 2), np.float32))
whole = a @ b
print("changed with the batch:", sum(int((whole[-n:] != a[-n:] @ b).sum()) for n in (1, 1000)))

weights = jnp.asarray(rng.random(2**22, np.float32) * (rng.random(2**22) < 0.5))
drawn = jax.random.choice(jax.random.key(0), 2**22, (10**6,), p=weights)
print("draws of a zero weight:", int((weights[drawn] == 0).sum()))

jax.config.update("jax_enable_x64", True)
n = 5000 if on_gpu else 500
half = scipy.sparse.random(n, n, 0.1, rng=rng)
matrix = (half + half.T) / 2 + 25 * scipy.sparse.eye(n)
stored, diagonal, rhs = BCOO.from_scipy_sparse(matrix), matrix.diagonal(), rng.random(n)
solve = jax.jit(lambda a, b: cg(lambda x: a @ x, b, tol=1e-13, M=lambda x: x / diagonal)[0])
solutions = {hashlib.sha256(np.asarray(solve(stored, rhs))).digest() for _ in range(5)}
print("further solutions in five runs of cg:", len(solutions) - 1)
