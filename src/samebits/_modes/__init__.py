"""Unmodified PyTorch and JAX programs, on our operations."""
