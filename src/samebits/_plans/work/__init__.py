"""Descriptions of work that hold for every device, and their packed form for the kernels."""
