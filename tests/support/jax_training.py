"""A small causal transformer with dropout, trained by Adam. It knows nothing of samebits."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp


class Size(NamedTuple):
    layers: int = 1
    width: int = 16
    heads: int = 2
    words: int = 11
    batch: int = 4
    length: int = 8


def initial_weights(key, size):
    width = size.width
    shapes = {
        "words": (size.words, width),
        "qkv": (size.layers, width, 3 * width),
        "mix": (size.layers, width, width),
        "up": (size.layers, width, 4 * width),
        "down": (size.layers, 4 * width, width),
    }
    counts = [math.prod(shape) for shape in shapes.values()]
    draws = 0.1 * jax.random.normal(key, (sum(counts),))
    parts = jax.lax.split(draws, counts)
    return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}


def normalise(x):
    x = x - x.mean(-1, keepdims=True)
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)


def logits(weights, tokens, key, size):
    x = weights["words"][tokens]
    kept = jax.random.bernoulli(key, 0.9, (size.layers, *x.shape))
    for layer in range(size.layers):
        qkv = (normalise(x) @ weights["qkv"][layer]).reshape(*tokens.shape, 3, size.heads, -1)
        q, k, v = jnp.unstack(qkv, axis=2)
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / q.shape[-1] ** 0.5
        shares = jax.nn.softmax(jnp.where(jnp.tri(tokens.shape[1], dtype=bool), scores, -jnp.inf))
        x = x + jnp.einsum("bhqk,bkhd->bqhd", shares, v).reshape(x.shape) @ weights["mix"][layer]
        hidden = jax.nn.gelu(normalise(x) @ weights["up"][layer], approximate=False)
        x = x + jnp.where(kept[layer], hidden @ weights["down"][layer] / 0.9, 0)
    return normalise(x) @ weights["words"].T


def loss(weights, tokens, key, size):
    scores = jax.nn.log_softmax(logits(weights, tokens[:, :-1], key, size))
    return -jnp.take_along_axis(scores, tokens[:, 1:, None], -1).mean()


@functools.partial(jax.jit, static_argnames="size")
def start(size):
    weights = initial_weights(jax.random.key(0), size)
    zeros = jax.tree.map(jnp.zeros_like, weights)
    return weights, zeros, zeros


@functools.partial(jax.jit, static_argnames="size")
def step(state, count, size):
    """The task is to count, modulo the number of words."""
    weights, first, second = state
    data_key, dropout_key = jax.random.split(jax.random.fold_in(jax.random.key(1), count))
    origins = jax.random.bits(data_key, (size.batch, 1), jnp.uint16).astype(jnp.int32)
    tokens = (origins + jnp.arange(size.length + 1)) % size.words
    value, gradient = jax.value_and_grad(loss)(weights, tokens, dropout_key, size)
    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, gradient)
    second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, gradient)
    rate = 0.02 * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    weights = jax.tree.map(
        lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), weights, first, second
    )
    return (weights, first, second), value


def train(steps, size):
    counts = jnp.arange(1, steps + 1)
    state, losses = jax.lax.scan(functools.partial(step, size=size), start(size), counts)
    return state[0], losses
