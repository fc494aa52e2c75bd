"""PyTorch's fourier operators."""
