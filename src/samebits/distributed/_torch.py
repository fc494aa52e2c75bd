"""torch.distributed: gloo, NCCL, or a group with one for each kind of device."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from samebits._arrays import View, describe, to_numpy
from samebits._arrays.torch_arrays import TORCH
from samebits._backends import CPU
from samebits._dtypes import DType
from samebits._jobs.layout import Shape
from samebits.distributed._copies import handed_to
from samebits.distributed._link import Link, bytes_of


def link_to(group: Any) -> Link:
    """The link for small messages, which must not depend on any rank's input."""
    engines = dict(pair.split(":") for pair in str(dist.get_backend_config(group)).split(","))
    if "cpu" in engines:
        return TorchLink(group, engines, "cpu")
    if "cuda" in engines:
        return CudaLink(group, engines, _own_gpu(group))
    raise TypeError(
        f"group serves only {', '.join(engines)} tensors, and samebits runs on the CPU and on "
        "CUDA. Pass torch.distributed.new_group(backend='gloo')."
    )


def _own_gpu(group: Any) -> Any:
    """NCCL ties each rank to one GPU. PyTorch's collectives of objects choose it in this way."""
    return group.bound_device_id or torch.device("cuda", torch.cuda.current_device())


class TorchLink(Link):
    def __init__(self, group: Any, engines: dict[str, str], kind: str) -> None:
        self._group, self._engines = group, engines
        self.engine = engines[kind]
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)

    def near(self, data: View) -> Link:
        engine = self._engines.get("cuda")
        # PyTorch's MPI back end takes CUDA tensors only in some builds.
        if data.library is not TORCH or data.backend is CPU or engine not in ("gloo", "nccl"):
            return self
        device = _own_gpu(self._group) if engine == "nccl" else data.array.device
        return CudaLink(self._group, self._engines, device)

    def all_to_all(self, rows: Any, sent: Sequence[int], out: Any, received: Sequence[int]) -> None:
        self._swap(self._bytes(rows), sent, out, received)

    def all_gather(self, rows: Any, out: Any, counts: Sequence[int]) -> None:
        part = self._bytes(rows)
        if self.engine == "nccl" and min(counts) == max(counts):
            gather = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
            gather(self._bytes(out), part, group=self._group)
        else:  # gloo's own takes no uneven parts, and is several times slower than this
            self._swap(torch.cat([part] * self.size), [len(rows)] * self.size, out, counts)

    def add_words(self, words: Any) -> None:
        dist.all_reduce(self._bytes(words).view(torch.int64), group=self._group)

    def _swap(self, data: Any, sent: Sequence[int], out: Any, received: Sequence[int]) -> None:
        row_bytes = out.itemsize * math.prod(out.shape[1:])
        sizes = [[count * row_bytes for count in counts] for counts in (received, sent)]
        dist.all_to_all_single(self._bytes(out), data, *sizes, group=self._group)

    def _bytes(self, buffer: Any) -> Any:
        # PyTorch warns of read-only arrays, even if it only reads them.
        return torch.from_numpy(bytes_of(buffer if buffer.flags.writeable else buffer.copy()))


class CudaLink(TorchLink):
    """Its buffers are CUDA tensors, and the steps between its collectives run on their GPU."""

    def __init__(self, group: Any, engines: dict[str, str], device: Any) -> None:
        super().__init__(group, engines, "cuda")
        self._device = device
        self._like = describe(torch.empty(0, dtype=torch.uint8, device=device))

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

    def _bytes(self, buffer: Any) -> Any:
        # A tensor of one element or none counts as contiguous with any stride, which view refuses.
        return buffer.as_strided((buffer.numel(),), (1,)).view(torch.uint8)
