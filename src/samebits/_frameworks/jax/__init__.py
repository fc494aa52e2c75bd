"""JAX's private interfaces, and our patches of it.

Only `versions` may be imported whatever version of JAX is installed.
"""
