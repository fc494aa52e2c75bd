"""Elementwise operators on complex tensors. A real operand stays real, as it does in `sb.*`."""
