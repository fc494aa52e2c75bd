"""Cutting data over ranks, and judging what every one of them returns."""

import numpy as np
import oracle
import pytest
import rank_tasks
from checks import assert_bits, expected
from ranks import POOL, SIZES, launcher
from samples import generator


class Ranks:
    """The first `size` processes of the pool, on one engine."""

    def __init__(self, engine, size):
        self.engine, self.size = engine, size

    def __repr__(self):
        return f"{self.engine}-{self.size}"

    def outcomes(self, task, arguments):
        if not launcher():
            pytest.skip("needs mpi4py and MPICH's mpiexec.gforker, as `make test` installs them")
        return POOL.run(self.engine, task, arguments)

    def run(self, task, arguments):
        outcomes = self.outcomes(task, arguments)
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
        return outcomes

    def call(self, name, shards, where="numpy", tuning=None, **options):
        """`shards` has the operands of each rank; `where` is one place, or one a rank."""
        places = [where] * self.size if isinstance(where, str) else where
        arguments = zip(shards, places, strict=True)
        return self.run(
            rank_tasks.call, [(name, own, options, at, tuning) for own, at in arguments]
        )

    def parts(self, length, seed=0):
        """Uneven slices, one a rank. With an odd seed one of them is empty."""
        rng = generator(self.size, length, seed)
        cuts = rng.integers(0, length + 1, self.size - 1).tolist()
        if seed % 2 and cuts:
            cuts[0] = [0, length, *cuts[1:]][seed // 2 % self.size]
        ends = [0, *sorted(cuts), length]
        return [slice(*ends[rank : rank + 2]) for rank in range(self.size)]

    def check(self, name, *operands, cut=(-1, -1), seed=0, where="numpy", tuning=None, **options):
        """Cut each operand along its axis in `cut`. Every rank must give the oracle's bits."""
        __tracebackhide__ = True
        shards = [
            [_piece(x, axis, part) for x, axis in zip(operands, cut, strict=False)]
            for part in self.parts(operands[0].shape[cut[0]], seed)
        ]
        results = self.call(name, shards, where, tuning, **options)
        answer = _answer(name, operands, options)
        for rank, result in enumerate(results):
            assert_bits(result, answer, f"{name} {options} on rank {rank} of {self.size}")


def on_ranks(*sizes, engines=("mpi", "gloo")):
    groups = [Ranks(engine, size) for engine in engines for size in sizes or SIZES]
    return pytest.mark.parametrize("ranks", groups, ids=repr)


ON_ONE_GPU = [
    *(Ranks(engine, size) for engine in ("mpi", "gloo") for size in SIZES),
    *(Ranks("cuda:gloo", size) for size in SIZES[1:]),
    *(Ranks(engine, 1) for engine in ("nccl", "gloo+nccl")),
]


def _piece(x, axis, part):
    if isinstance(x, np.ndarray):
        return x[(slice(None),) * (axis % x.ndim) + (part,)]
    inside = (x.col >= part.start) & (x.col < part.stop)  # a COO matrix, whose duplicates stay
    entries = x.data[inside], (x.row[inside], x.col[inside] - part.start)
    return type(x)(entries, shape=(x.shape[0], part.stop - part.start))


def _answer(name, operands, options):
    if "add" in options or not isinstance(operands[0], np.ndarray):
        return oracle.matmul(*operands, **options)
    return expected("vecdot" if name == "dot" else name, *operands, **options)
