"""Composites: fixed formulas of primitives, written once for all frameworks."""

from samebits._formulas import complex_functions  # noqa: F401 (it attaches its forms)
