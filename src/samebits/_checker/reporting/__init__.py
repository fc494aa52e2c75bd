"""Findings and reports, as data, text, a page and a reproducer."""
