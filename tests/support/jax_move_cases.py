"""Primitives that move elements or hold programs, and so must change no bit."""

import functools

import jax
import jax.ad_checkpoint
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax_elementwise_cases import patterns
from jax_mode_tools import Case
from samples import generator

SCAN_BODY = "closed_call" if jax.__version_info__ < (0, 11) else "eval_jaxpr"


def moves(x):
    """Each leaves every pattern of a 16-column matrix as it is."""
    index = np.array([5, 0, 5, 2])
    mask = generator("jax mask").random(x.shape) < 0.5

    def case(name, function, expected=None):
        return Case(name, function, (x,), expected or function)

    def both(name, function):
        return case(name, functools.partial(function, jnp), functools.partial(function, np))

    def same(x):
        return x

    def one_device(kind=jax.sharding.AxisType.Auto):
        mesh = jax.sharding.Mesh([jax.config.jax_default_device], "i", axis_types=(kind,))
        return jax.sharding.NamedSharding(mesh, jax.P())

    def delayed(x):
        return lax.scan(lambda held, row: (row, held), x[-1], x)[1]

    def printed(x):
        jax.debug.callback(lambda _: None, x)
        jax.debug.print("{}", x[0, :0])
        return x

    custom_jvp, custom_vjp = jax.custom_jvp(jnp.flip), jax.custom_vjp(jnp.flip)
    custom_jvp.defjvps(lambda t, *_: jnp.flip(t))
    custom_vjp.defvjp(lambda x: (jnp.flip(x), None), lambda _, t: (jnp.flip(t),))
    return [
        both("broadcast_in_dim", lambda xp, x: xp.broadcast_to(x, (2, *x.shape))),
        both("concatenate", lambda xp, x: xp.concatenate([x, x[:3]])),
        both("pad", lambda xp, x: xp.pad(x, 1)),
        both("rev", lambda xp, x: xp.flip(x)),
        both("select_n", lambda xp, x: xp.where(mask, x, x[::-1])),
        both("split", lambda xp, x: xp.split(x, [3])),
        both("squeeze", lambda xp, x: xp.squeeze(x[:1])),
        both("stack", lambda xp, x: xp.stack([x, x[::-1]])),
        both("tile", lambda xp, x: xp.tile(x, (2, 1))),
        case("unstack", lambda x: jnp.unstack(x[:2]), lambda x: list(x[:2])),
        case("reshape", lambda x: x.reshape(4, -1)),
        case("slice", lambda x: x[1:5]),
        case("transpose", lambda x: x.T),
        case("gather", lambda x: x[index]),
        case(
            "gather that fills",
            lambda x: x.at[index + len(x)].get(mode="fill", fill_value=3),
            lambda x: np.full((4, 16), 3, x.dtype),
        ),
        case("dynamic_slice", lambda x: lax.dynamic_slice_in_dim(x, 1, 4), lambda x: x[1:5]),
        case(
            "dynamic_update_slice",
            lambda x: lax.dynamic_update_slice(x, x[:-1], (1, 0)),
            lambda x: np.concatenate([x[:1], x[:-1]]),
        ),
        case("bitcast_convert_type", patterns),
        case("copy", jnp.copy, same),
        case("debug_callback", printed, same),
        case("debug_print", printed, same),
        case("device_put", jax.device_put, same),
        case(
            "empty",
            lambda x: lax.dynamic_update_slice(lax.empty(x.shape, x.dtype), x, (0, 0)),
            same,
        ),
        case("name", lambda x: jax.ad_checkpoint.checkpoint_name(x, "x"), same),
        case("optimization_barrier", lax.optimization_barrier, same),
        case("sharding_constraint", lambda x: lax.with_sharding_constraint(x, one_device()), same),
        case("reshard", lambda x: jax.reshard(x, one_device(jax.sharding.AxisType.Explicit)), same),
        case("stop_gradient", lax.stop_gradient, same),
        case("jit", jax.jit(lambda x: x[::-1]), np.flipud),
        case("remat2", jax.checkpoint(jnp.flip), np.flip),
        case("custom_jvp_call", custom_jvp, np.flip),
        case("custom_vjp_call", custom_vjp, np.flip),
        case("custom_vmap_call", jax.custom_batching.sequential_vmap(jnp.flip), np.flip),
        case(
            "custom_linear_solve",
            lambda x: lax.custom_linear_solve(jnp.flip, x, lambda _, b: jnp.flip(b)),
            np.flip,
        ),
        case("cond", lambda x: lax.cond(patterns(x)[0, 0] == 12345, same, jnp.flip, x), np.flip),
        *[
            case(name, delayed, lambda x: np.roll(x, 1, 0))
            for name in ("scan", "empty2", SCAN_BODY)
        ],
        case(
            "while",
            lambda x: lax.while_loop(
                lambda s: s[0] < 3, lambda s: (s[0] + 1, jnp.flip(s[1])), (0, x)
            )[1],
            np.flip,
        ),
    ]
