"""Reductions, scans, ranges and random draws of complex tensors."""
