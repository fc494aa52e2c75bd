"""Sparse formats, and their products with dense arrays."""
