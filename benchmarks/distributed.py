"""sb.distributed beside the engines' own collectives, on one machine and with one thread a rank.

    mpiexec.gforker -n 2 python -m mpi4py benchmarks/distributed.py [words that pick rows]
    mpiexec.gforker -n 4 python -m mpi4py benchmarks/distributed.py matrices A.mtx [B.mtx ...]

The second form solves each matrix over the ranks and in one process, and compares the bits.
"""

import codecs
import os
import statistics
import sys
import tempfile
import time

for variable in ("SAMEBITS_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
os.environ |= {"GLOO_SOCKET_IFNAME": LOOPBACK, "FI_TCP_IFACE": LOOPBACK}
os.environ |= {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp"}

import numpy as np  # noqa: E402
import scipy.io  # noqa: E402
import scipy.sparse  # noqa: E402
import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402
from inputs import stencil  # noqa: E402
from mpi4py import MPI  # noqa: E402
from timing import ROWS_FILE, Row, report  # noqa: E402

import samebits as sb  # noqa: E402

WORLD = MPI.COMM_WORLD
ELEMENTS, SIDE, ITERATIONS = 10**7, 100, 100
rng = np.random.default_rng(WORLD.rank)


def own_part(length):
    return slice(length * WORLD.rank // WORLD.size, length * (WORLD.rank + 1) // WORLD.size)


def in_place(engine, x):
    """The engine's own all-reduce, in its quickest form."""
    if engine == "MPI":
        WORLD.Allreduce(MPI.IN_PLACE, x)
    else:
        dist.all_reduce(torch.from_numpy(x))


def slowest_rank(row, wait, rounds, pause):
    """Median times, each of the rank that took longest. All ranks make the same calls."""
    times = []
    for _ in range(1 + rounds):
        for call in (row.ours, row.peer):
            WORLD.Barrier()
            start = time.perf_counter()
            call()
            times.append(WORLD.allreduce(time.perf_counter() - start, MPI.MAX) / row.per)
    return statistics.median(times[2::2]), statistics.median(times[3::2])


def collectives(engine, group):
    def row(name, ours, peer, target=None):
        return Row(f"{engine}: {name}", ours, peer, target)

    def of_type(dtype):
        part = own_part(ELEMENTS)
        shard = rng.standard_normal(part.stop - part.start, dtype)
        yield row(
            f"sum of 10^7 {dtype}",
            lambda: sb.distributed.sum(shard, group=group),
            lambda: in_place(engine, shard.sum(keepdims=True)),
            1.5,
        )
        x = rng.standard_normal(ELEMENTS, dtype)
        spare = x.copy()  # it doubles in each round, which costs no time
        yield row(
            f"all_reduce of 10^7 {dtype}",
            lambda: sb.distributed.all_reduce(x, group=group),
            lambda: in_place(engine, spare),
            3 if dtype == "float32" else None,
        )

    def product(rows):
        a, b = (rng.standard_normal((n, 4096 // WORLD.size), "float32") for n in (rows, 1024))
        return row(
            f"matmul, {rows} x 4096 x 1024 float32",
            lambda: sb.distributed.matmul(a, b.T, group=group),
            lambda: in_place(engine, a @ b.T),
        )

    yield from of_type("float32")
    yield from of_type("float64")
    few, gradients = rng.standard_normal(100), rng.standard_normal((4, 10**6), "float32")
    yield row(
        "sum of 100 a rank",
        lambda: sb.distributed.sum(few, group=group),
        lambda: in_place(engine, few.sum(keepdims=True)),
    )
    yield row(
        "sum of 4 x 10^6 float32 a rank, axis 0",
        lambda: sb.distributed.sum(gradients, axis=0, group=group),
        lambda: in_place(engine, gradients.sum(0)),
    )
    yield from map(product, (4, 1024))


def solver(engine, group, remark=""):
    """Whole solves, their set-up included. The peer is rank 0 alone, while the others sleep."""
    a = scipy.sparse.csr_array(stencil(np, SIDE, 7))
    b, part = np.random.default_rng(0).standard_normal(SIDE**3), own_part(SIDE**3)
    rows, options = a[part], {"rtol": 0, "maxiter": ITERATIONS}

    def alone():
        if WORLD.rank == 0:
            sb.linalg.cg(a, b, **options)
        dist.barrier()  # gloo's waits without spinning

    yield Row(
        f"{engine}: CG iteration, n = 10^6, over one process{remark}",
        lambda: sb.distributed.cg(rows, b[part], group=group, **options),
        alone,
        round(1 / 1.5, 3),
        ITERATIONS,
    )


def without_preemption(group):
    """As under `chrt --batch 0`, a thread that wakes now leaves the running one its core."""
    if hasattr(os, "SCHED_BATCH"):
        for thread in os.listdir("/proc/self/task"):
            os.sched_setscheduler(int(thread), os.SCHED_BATCH, os.sched_param(0))
        yield from solver("gloo", group, ", with batch scheduling")


def compare_solutions(groups, paths):
    all_same = True
    for path in paths:
        a = scipy.sparse.csr_array(scipy.io.mmread(path, spmatrix=False))
        b, part, options = np.ones(a.shape[0]), own_part(a.shape[0]), {"M": "jacobi", "rtol": 1e-10}
        alone = sb.linalg.cg(a, b, **options)
        for engine, group in groups.items():
            result = sb.distributed.cg(a[part], b[part], group=group, **options)
            x = np.concatenate(WORLD.allgather(result.x))
            same = not sb.diff((x, result.residuals), (alone.x, alone.residuals))
            all_same &= same
            print(
                f"{os.path.basename(path)}, {WORLD.size} x {engine}: {result.status} after "
                f"{result.iterations}, {sb.fingerprint(x)[:12]}, {'same' if same else 'DIFFERENT'}"
            )
    return all_same


def main(words):
    codecs.register_error("micro", lambda error: ("u", error.end))
    sys.stdout.reconfigure(encoding="ascii", errors="micro")  # the launcher forwards only ASCII
    with tempfile.TemporaryDirectory() as folder:
        store = f"file://{WORLD.bcast(folder)}/store"
        dist.init_process_group("gloo", store, rank=WORLD.rank, world_size=WORLD.size)
        groups, passed = {"MPI": WORLD, "gloo": dist.group.WORLD}, True
        if WORLD.rank > 0:
            sys.stdout = open(os.devnull, "w")  # noqa: SIM115
            os.environ.pop(ROWS_FILE, None)
        if words[:1] == ["matrices"]:
            passed = compare_solutions(groups, words[1:])
        else:
            for rows, rounds in [(collectives, 21), (solver, 3)]:
                every = (row for pair in groups.items() for row in rows(*pair))
                report(every, words, rounds=rounds, measure=slowest_rank)
            report(without_preemption(groups["gloo"]), words, rounds=3, measure=slowest_rank)
        dist.destroy_process_group()
        WORLD.Barrier()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
