"""Composites: fixed formulas of primitives, written once for all frameworks."""
