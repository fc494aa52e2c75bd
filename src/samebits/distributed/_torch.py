"""torch.distributed: gloo, NCCL, or a group with one for each kind of device."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from samebits._arrays import HostArray, View, describe, to_numpy
from samebits._arrays.torch_arrays import TORCH
from samebits._core.dtypes import DType
from samebits._core.layout import Shape
from samebits._plans import CPU
from samebits.distributed._copies import handed_to
from samebits.distributed._link import Link, bytes_of

TAG = 23319  # keeps our messages apart from the caller's


def link_to(group: Any) -> Link:
    """The link for headers, which must not depend on any rank's input."""
    engines = dict(pair.split(":") for pair in str(dist.get_backend_config(group)).split(","))
    if "cpu" in engines:
        return HostLink(group, engines)
    if "cuda" in engines:
        return CudaLink(group, engines["cuda"])
    raise TypeError(
        f"group serves only {', '.join(engines)} tensors, and samebits runs on the CPU and on "
        "CUDA. Pass torch.distributed.new_group(backend='gloo')."
    )


class HostLink(Link):
    """It sends from rank to rank. gloo's collectives would copy more, and send empty messages."""

    def __init__(self, group: Any, engines: dict[str, str]) -> None:
        self._group, self._has_nccl = group, engines.get("cuda") == "nccl"
        self.engine, self.key = engines["cpu"], id(group)
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)

    def near(self, data: View) -> Link:
        is_cuda_tensor = data.library is TORCH and data.backend is not CPU
        return CudaLink(self._group, "nccl") if self._has_nccl and is_cuda_tensor else self

    def all_to_all(self, rows: Any, sent: Sequence[int], out: Any, received: Sequence[int]) -> None:
        self._exchange(_parts(rows, sent), _parts(out, received))

    def all_gather(self, rows: Any, out: Any, counts: Sequence[int]) -> None:
        self._exchange([rows] * self.size, _parts(out, counts))

    def add_words(self, words: Any) -> None:
        dist.all_reduce(_tensor(words).view(torch.int64), group=self._group)

    def _exchange(self, outgoing: list[HostArray], incoming: list[HostArray]) -> None:
        # Each rank starts with its neighbour, so that they do not all crowd rank 0.
        peers = [(self.rank + step) % self.size for step in range(1, self.size)]
        requests = [
            start(_tensor(parts[peer]), dist.get_global_rank(self._group, peer), self._group, TAG)
            for start, parts in ((dist.irecv, incoming), (dist.isend, outgoing))
            for peer in peers
            if parts[peer].size
        ]
        incoming[self.rank][...] = outgoing[self.rank]
        for request in requests:
            request.wait()


def _parts(buffer: HostArray, counts: Sequence[int]) -> list[HostArray]:
    ends = itertools.accumulate(counts, initial=0)
    return [buffer[first:end] for first, end in itertools.pairwise(ends)]


def _tensor(buffer: HostArray) -> Any:
    # PyTorch warns of read-only arrays, even if it only reads them.
    return torch.from_numpy(bytes_of(buffer if buffer.flags.writeable else buffer.copy()))


class CudaLink(Link):
    """Its buffers are CUDA tensors, and the steps between its collectives run on their GPU."""

    def __init__(self, group: Any, engine: str) -> None:
        self._group, self.engine, self.key = group, engine, id(group)
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        # NCCL ties each rank to one GPU, whatever it is given in this call.
        self._device = group.bound_device_id or torch.device("cuda", torch.cuda.current_device())
        self._like = describe(torch.empty(0, dtype=torch.uint8, device=self._device))

    def all_to_all(self, rows: Any, sent: Sequence[int], out: Any, received: Sequence[int]) -> None:
        row_bytes = out.itemsize * math.prod(out.shape[1:])
        sizes = [[count * row_bytes for count in counts] for counts in (received, sent)]
        dist.all_to_all_single(_bytes(out), _bytes(rows), *sizes, group=self._group)

    def all_gather(self, rows: Any, out: Any, counts: Sequence[int]) -> None:
        if min(counts) < max(counts):  # which the collective below does not take
            self.all_to_all(torch.cat([rows] * self.size), [len(rows)] * self.size, out, counts)
        else:
            gather = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
            gather(_bytes(out), _bytes(rows), group=self._group)

    def add_words(self, words: Any) -> None:
        dist.all_reduce(_bytes(words).view(torch.int64), group=self._group)

    def load(self, array: Any) -> Any:
        if not isinstance(array, torch.Tensor):
            array = TORCH.upload(to_numpy(array), self._like)
        return torch.atleast_1d(array.detach().to(self._device).resolve_neg().contiguous())

    def empty(self, shape: Shape, dtype: DType) -> Any:
        return TORCH.empty(shape, dtype, self._like)[0]

    def deliver(self, buffer: Any, like: View) -> Any:
        if like.library is TORCH:
            return buffer.to(like.array.device)
        return handed_to(like, to_numpy(buffer))


def _bytes(tensor: Any) -> Any:
    # A tensor of one element or none counts as contiguous with any stride, which view refuses.
    return tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8)
