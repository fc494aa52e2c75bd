"""Is it rounding or a bug, and where? docs/checker.md describes the method."""
