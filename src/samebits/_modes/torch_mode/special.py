"""PyTorch's special operators."""
