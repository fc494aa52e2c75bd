"""MPI, through mpi4py. GPU arrays pass through the host, so MPI need not know CUDA."""

import math
from collections.abc import Sequence
from typing import Any

from mpi4py import MPI

from samebits.distributed._link import Link, bytes_of


class MpiLink(Link):
    """It uses collectives only, which can never match the caller's own messages."""

    engine = "mpi"

    def __init__(self, communicator: Any) -> None:
        if communicator == MPI.COMM_NULL:
            raise ValueError(
                "group is MPI.COMM_NULL: this rank was left out of the communicator, or it has "
                "been freed. Make the call on its members only."
            )
        if communicator.Is_inter():
            raise TypeError("group is an intercommunicator. Pass group.Merge() instead.")
        self._communicator, self.key = communicator, communicator.py2f()
        self.rank, self.size = communicator.Get_rank(), communicator.Get_size()

    def all_to_all(self, rows: Any, sent: Sequence[int], out: Any, received: Sequence[int]) -> None:
        self._communicator.Alltoallv(_message(rows, sent), _message(out, received))

    def all_gather(self, rows: Any, out: Any, counts: Sequence[int]) -> None:
        if min(counts) == max(counts):
            self._communicator.Allgather([bytes_of(rows), MPI.BYTE], [bytes_of(out), MPI.BYTE])
        else:
            self._communicator.Allgatherv([bytes_of(rows), MPI.BYTE], _message(out, counts))

    def add_words(self, words: Any) -> None:
        self._communicator.Allreduce(MPI.IN_PLACE, [bytes_of(words), MPI.INT64_T], MPI.SUM)


def _message(buffer: Any, counts: Sequence[int]) -> list[Any]:
    row_bytes = buffer.itemsize * math.prod(buffer.shape[1:])
    return [bytes_of(buffer), [count * row_bytes for count in counts], MPI.BYTE]
