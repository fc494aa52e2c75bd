"""Every use of PyTorch's private interface, and every patch of PyTorch."""
