"""Primitives that JAX may lower itself."""

# They copy elements and compute nothing.
MOVES = frozenset(
    {
        "broadcast_in_dim",
        "concatenate",
        "dynamic_slice",
        "dynamic_update_slice",
        "gather",
        "pad",
        "reshape",
        "rev",
        "select_n",
        "slice",
        "split",
        "squeeze",
        "stack",
        "tile",
        "transpose",
        "unstack",
    }
)

# They hand whole arrays on, or make one that is still to be filled.
PLUMBING = frozenset(
    {
        "bitcast_convert_type",
        "copy",
        "debug_callback",
        "debug_print",
        "device_put",
        "empty",
        "empty2",
        "name",
        "optimization_barrier",
        "reshard",
        "sharding_constraint",
        "stop_gradient",
    }
)

# They hold programs, each of whose primitives is judged in its turn.
CONTROL = frozenset(
    {
        "closed_call",
        "cond",
        "custom_jvp_call",
        "custom_linear_solve",
        "custom_vjp_call",
        "custom_vmap_call",
        "eval_jaxpr",
        "jit",
        "remat2",
        "scan",
        "while",
    }
)

# JAX writes them with other primitives. Every platform gets that version, and no vendor's library.
EXPANDED = frozenset(
    {
        "bcoo_dot_general_sampled",
        "bcoo_extract",
        "bcoo_fromdense",
        "bcoo_sort_indices",
        "bcoo_sum_duplicates",
        "bcoo_todense",
        "bcoo_transpose",
        "bcsr_extract",
        "bcsr_fromdense",
        "bcsr_todense",
        "random_gamma",
    }
)

NAMES = MOVES | PLUMBING | CONTROL | EXPANDED
