"""Attention and its gradients as docs/nn.md gives them, in float32, on whole matrices of scores.

Operands are (batch, heads, length, features). Keys and values may have fewer heads than queries.
Causal gradients need moderate operands if there are more keys than queries.
"""

import function_oracle
import numpy as np
import oracle
import random_oracle

STREAM_KEYS = 64


def _finite(x):
    return np.where(np.isfinite(x), x, 0)


def _rounded(x, dtype):
    return oracle.multiply(x, np.ones((), np.float32), dtype=dtype)


class Attention:
    @np.errstate(all="ignore")
    def __init__(self, q, k, v, mask=None, *, scale, causal=False, dropout=0, seed=0):
        self.dtype, self.scale, self.group = q.dtype, np.float32(scale), q.shape[1] // k.shape[1]
        self.q = q.astype(np.float32)
        k, v = (x.astype(np.float32).repeat(self.group, 1) for x in (k, v))
        self.k, self.v = np.where(np.isfinite(v).all(-1, keepdims=True), k, np.nan), _finite(v)

        products = oracle.matmul(self.q, self.k.mT)
        added = np.zeros_like(products)
        if mask is not None:
            added[...] = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
        seen = (added != -np.inf) & (np.tri(*added.shape[-2:], dtype=bool) | (not causal))
        t = np.where(seen, oracle.fma(products, np.full_like(added, self.scale), added), -np.inf)
        shift = t.max(-1, keepdims=True)
        self.e = function_oracle.evaluate("exp", t - np.where(shift == -np.inf, 0, shift))
        total = oracle.sum(self.e, -1, keepdims=True)
        self.total = np.where(total == 0, 1, total)

        self.lost, self.kept = False, np.float32(1 - dropout or 1)
        if dropout:
            streams = range(t[..., 0].size * -(-t.shape[-1] // STREAM_KEYS))
            draws = random_oracle.Draws(seed, 0, list(streams))
            lost = draws.bernoulli(dropout, (len(streams), STREAM_KEYS))
            self.lost = lost.reshape(*t.shape[:-1], -1)[..., : t.shape[-1]]

    def _dropped(self, x):
        return np.where(self.lost, 0, x / self.kept)

    def _over_group(self, weights, x):
        stacked = (z.reshape(len(z), -1, self.group * z.shape[2], z.shape[3]) for z in (weights, x))
        return oracle.matmul(next(stacked).mT, next(stacked))

    @np.errstate(all="ignore")
    def result(self):
        return _rounded(oracle.matmul(self._dropped(self.e), self.v) / self.total, self.dtype)

    @np.errstate(all="ignore")
    def gradients(self, g):
        """Of the query, the key and the value."""
        g = g.astype(np.float32)
        p, u = self.e / self.total, self._dropped(oracle.matmul(g, self.v.mT))
        s = p * (u - oracle.vecdot(p, u)[..., None])
        found = (
            oracle.matmul(s, _finite(self.k)) * self.scale,
            self._over_group(s, _finite(self.q)) * self.scale,
            self._over_group(self._dropped(p), g),
        )
        return [_rounded(x, self.dtype) for x in found]
