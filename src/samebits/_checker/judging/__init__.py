"""One result against what its operation should give."""
