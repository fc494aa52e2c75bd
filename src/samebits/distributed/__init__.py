"""Sums, products and a solver over the ranks of a group, with the bits of one process.

`group` is an mpi4py communicator or a torch.distributed process group; None stands for PyTorch's
default group. Every rank of it must make the same call, and gets the result in the library and on
the device of its own input. Bad input on one rank raises an error on all.
"""

from samebits.distributed._all_reduce import all_reduce
from samebits.distributed._cg import cg
from samebits.distributed._matmul import matmul
from samebits.distributed._reductions import dot, mean, norm, sum

__all__ = ["all_reduce", "cg", "dot", "matmul", "mean", "norm", "sum"]
