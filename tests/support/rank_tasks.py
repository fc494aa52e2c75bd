"""What the processes of `ranks.Pool` run. Arrays travel to and from them as NumPy's."""

import contextlib
import dataclasses
from unittest import mock

import numpy as np
import scipy.sparse
from checks import assert_bits
from places import PLACES
from samples import restrided

import samebits as sb
from samebits._arrays import to_numpy_any as to_numpy
from samebits._core import settings
from samebits.distributed import _columns, _ladder


def _placed(place, value):
    if isinstance(value, np.ndarray):
        return place(value)
    return place.sparse(value) if scipy.sparse.issparse(value) else value


@contextlib.contextmanager
def _tuned(force_exact=False, batch=None, layout=None):
    with contextlib.ExitStack() as stack:
        if force_exact:
            stack.enter_context(settings.override(force_exact=True))
        if batch:
            stack.enter_context(mock.patch.object(_columns, "BATCH", batch))
            stack.enter_context(mock.patch.object(_ladder, "EXACT_BATCH", batch))
            stack.enter_context(mock.patch.object(_ladder, "PICKED_TERMS", batch))
        yield lambda x: restrided(x)[layout] if layout else x


def call(group, name, operands, options, where="numpy", tuning=None):
    """One function of sb.distributed. It must answer in the same place, and change no input."""
    place = PLACES[where]
    with place.activated(), _tuned(**tuning or {}) as laid_out:
        placed = [_placed(place, laid_out(operand)) for operand in operands]
        options = {key: _placed(place, value) for key, value in options.items()}
        result = getattr(sb.distributed, name)(*placed, group=group, **options)
        array = result.x if name == "cg" else result
        assert place.holds(array), f"{name} returned a {type(array)}"
        for before, after in zip(operands, placed, strict=True):
            if isinstance(before, np.ndarray):
                assert_bits(after, before, f"an input of {name}")
        array = to_numpy(array)
    return dataclasses.replace(result, x=array) if name == "cg" else array


def in_subgroup(world, members, calls):
    """Some calls in a new group, whose ranks are not the world's. Outsiders get None."""
    import torch.distributed as dist
    from mpi4py import MPI

    if not isinstance(world, MPI.Comm):
        group = dist.new_group(members)
    elif world.rank in members:
        group = world.Split(0, members.index(world.rank))
    else:
        group = world.Split(MPI.UNDEFINED)
    return calls and [call(group, *arguments) for arguments in calls]


def counted(group, *arguments):
    """`call`, the size of each message that it gave the engine, and of each sum of words."""
    import torch.distributed as dist
    from mpi4py import MPI

    messages, sums = [], []

    def note(sizes):
        messages.extend(size for peer, size in enumerate(sizes) if size and peer != group.rank)

    class Counting(MPI.Intracomm):
        def Alltoallv(self, sent, received):
            note(sent[1])
            super().Alltoallv(sent, received)

        def Allgather(self, sent, received):
            note([sent[0].nbytes] * self.size)
            super().Allgather(sent, received)

        def Allgatherv(self, sent, received):
            note([sent[0].nbytes] * self.size)
            super().Allgatherv(sent, received)

        def Allreduce(self, sent, received, op):
            sums.append(received[0].nbytes)
            super().Allreduce(sent, received, op)

    def noting(function, log):
        def noted(tensor, *others, **options):
            log.append(tensor.nbytes)
            return function(tensor, *others, **options)

        return noted

    isend, all_reduce = noting(dist.isend, messages), noting(dist.all_reduce, sums)
    with mock.patch.multiple(dist, isend=isend, all_reduce=all_reduce):
        call(Counting(group) if isinstance(group, MPI.Comm) else group, *arguments)
    return len(messages), sum(messages), sums


def amid_own_messages(group):
    """A sum while each of two ranks waits for a message of the caller's."""
    import torch
    import torch.distributed as dist
    from mpi4py import MPI

    letter, box = torch.full((5,), 7), torch.zeros(5, dtype=torch.int64)
    is_mpi = isinstance(group, MPI.Comm)
    peer = 1 - (group.rank if is_mpi else group.rank())
    request = group.Irecv(box.numpy()) if is_mpi else dist.irecv(box, peer, group)
    total = sb.distributed.sum([1.0], group=group)
    group.Send(letter.numpy(), peer) if is_mpi else dist.send(letter, peer, group)
    request.Wait() if is_mpi else request.wait()
    return total, box.tolist()


def merge_accumulators(group, x, where):
    place = PLACES[where]
    with place.activated():
        own = sb.Accumulator(x.shape[1:]).add(place(x))
        before = own.to_bytes()
        total = sb.distributed.all_reduce(own, group=group)
        assert own.to_bytes() == before
        assert place.holds(total.result())
        return total.to_bytes()


def on_another_group(group, kind):
    """A sum on something that is not this rank's group."""
    import torch.distributed as dist
    from mpi4py import MPI

    other = {
        "default": None,
        "null": MPI.COMM_NULL,
        "outsider": dist.GroupMember.NON_GROUP_MEMBER,
        "text": "world",
    }[kind]
    return sb.distributed.sum(np.ones(3), group=other)


def layer_gradients(group, a, b, bias, g, where):
    with PLACES[where].activated():
        leaves = [PLACES[where](x).requires_grad_() for x in (a, b, bias)]
        with sb.reproducible():
            out = sb.distributed.matmul(*leaves[:2], add=leaves[2], group=group)
            out.backward(PLACES[where](g))
    return [to_numpy(x) for x in (out, *(leaf.grad for leaf in leaves))]


def with_gradient(group, of):
    """A call that asks for a gradient that it cannot have, or with None a plain product."""
    import torch

    x = torch.eye(2)
    if of == "sum":
        return sb.distributed.sum(x.requires_grad_(), group=group)
    if of == "functional":
        return torch.func.grad(lambda a: sb.distributed.matmul(a, x, group=group).sum())(x)
    sparse = {of: x.to_sparse().requires_grad_()} if of else {}
    return sb.distributed.matmul(**{"a": x, "b": x, "add": x} | sparse, group=group)


def in_jax(group, x, jit):
    """A norm and a solve while JAX has no 64-bit types."""
    import jax

    x = jax.numpy.asarray(x)
    if jit:
        return jax.jit(lambda x: sb.distributed.sum(x, group=group))(x)
    solved = sb.distributed.cg(lambda v: sb.multiply(v, x), x * 0 + 1, group=group)
    return np.asarray(sb.distributed.norm(x, group=group)), np.asarray(solved.x)


def train(group, device, plain):
    import data_parallel

    model, loss = data_parallel.train(group, device, steps=3, plain=plain)
    return sb.fingerprint(model.state_dict()), loss


@dataclasses.dataclass
class Scaling:
    """An operator that needs no other rank, and may fail at a given call."""

    factors: np.ndarray
    fails_at: int | None = None

    def __call__(self, v):
        if self.fails_at is not None:
            self.fails_at -= 1
            if self.fails_at == 0:
                raise KeyError("the user's own mistake")
        return sb.multiply(v, self.factors.tolist(), dtype=v.dtype)


class Unprintable(Exception):
    def __str__(self):
        return self.missing


class Talker:
    """An operator or callback that calls the group itself."""

    def __init__(self, group, mistake):
        self.group, self.mistake, self.calls = group, mistake, 0

    def __bool__(self):
        return False  # as an empty log would be

    def __call__(self, v):
        self.calls += 1
        when, what = self.mistake
        if self.calls == when and what == "before":
            raise Unprintable
        try:
            total = sb.distributed.sum(
                "v" if (self.calls, "inside") == self.mistake else v, group=self.group
            )
        except Exception as error:
            raise LookupError(f"wrapped: {error}") from error
        if self.calls == when:
            raise Unprintable
        return sb.fma(v, np.arange(2.0, 2 + len(v)), total)


def cg_with_talker(group, a, b, argument, mistake):
    return sb.distributed.cg(**{"A": a, "b": b, argument: Talker(group, mistake)}, group=group).x


def cg_with_engines_own_messages(group, a):
    """With `a` in place of the operator, if it is given."""

    def operator(v):
        group.Barrier() if hasattr(group, "Barrier") else group.barrier().wait()
        return v

    return sb.distributed.cg(operator if a is None else a, np.ones(2), group=group)


def cg_iterates(group, a, b, watches=True):
    iterates = []
    sb.distributed.cg(a, b, group=group, maxiter=3, callback=iterates.append if watches else None)
    return np.array(iterates)
