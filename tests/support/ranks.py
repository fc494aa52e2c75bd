"""Four real processes that serve both engines, and groups of their first 1, 2, 3 and 4.

They talk through shared memory and loopback only. Between tasks they sleep on a Unix socket, and a
task that overruns ends them all, so a test can fail but cannot hang.
"""

import atexit
import faulthandler
import importlib.util
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from multiprocessing.connection import Connection
from pathlib import Path

WORLD = 4
SIZES = (1, 2, 3, 4)
PATIENCE = 120  # seconds; the first task on a GPU or the emulator compiles kernels

_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
ENVIRONMENT = {
    "GLOO_SOCKET_IFNAME": _LOOPBACK,
    "NCCL_SOCKET_IFNAME": _LOOPBACK,
    "MPIR_CVAR_CH4_NETMOD": "ofi",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": _LOOPBACK,
    # There may be more ranks than cores, so a waiting one must sleep.
    "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1",
    "MPIR_CVAR_POLLS_BEFORE_YIELD": "1",
    "PYTHONIOENCODING": "ascii:backslashreplace",  # the launcher forwards nothing else
    "SAMEBITS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def launcher():
    """MPICH's launcher for one machine, which opens no port."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    return importlib.util.find_spec("mpi4py") and shutil.which("mpiexec.gforker", path=folders)


class Pool:
    """Starts its processes on first use, and again after they had to be ended."""

    def __init__(self):
        self._process = None

    def run(self, engine, task, arguments):
        """task(group, *arguments[r]) on each rank r: what it returned, or the error it raised."""
        if self._process is None:
            self._start()
        connections, deadline = self._connections[: len(arguments)], time.monotonic() + PATIENCE
        try:
            for connection, own in zip(connections, arguments, strict=True):
                connection.send((engine, len(arguments), task, own))
            for rank, connection in enumerate(connections):
                if not connection.poll(max(deadline - time.monotonic(), 0)):
                    raise TimeoutError(f"rank {rank} hangs in {task.__name__}")
            return [connection.recv() for connection in connections]
        except BaseException:
            self.close(grace=0)
            raise

    def _start(self):
        self._folder = tempfile.TemporaryDirectory()
        self._connections = []
        here = Path(__file__).parent
        paths = [
            here,
            here.parent / "oracles",
            here.parents[1] / "examples",
            os.environ.get("PYTHONPATH"),
        ]
        search = {"PYTHONPATH": os.pathsep.join(str(path) for path in paths if path)}
        with socket.socket(socket.AF_UNIX) as door:
            door.bind(f"{self._folder.name}/door")
            door.listen(WORLD)
            door.settimeout(PATIENCE)
            self._process = subprocess.Popen(
                [launcher(), "-n", str(WORLD), sys.executable, __file__, self._folder.name],
                env=os.environ | ENVIRONMENT | search,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
            try:
                arrivals = [Connection(door.accept()[0].detach()) for _ in range(WORLD)]
                self._connections = sorted(arrivals, key=Connection.recv)
            except BaseException:
                self.close(grace=0)
                raise

    def close(self, grace=10):
        process, self._process = self._process, None
        if process is None:
            return
        for connection in self._connections:
            connection.close()
        try:
            process.wait(grace)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self._folder.cleanup()


POOL = Pool()
atexit.register(POOL.close)


def _serve(folder):
    faulthandler.dump_traceback_later(PATIENCE, exit=True)
    import rank_tasks  # noqa: F401 (now, while all four can do it at once)
    import torch.distributed as dist
    from mpi4py import MPI

    rank = MPI.COMM_WORLD.rank
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=WORLD)
    groups = {}
    for size in SIZES:
        groups["mpi", size] = MPI.COMM_WORLD.Split(0 if rank < size else MPI.UNDEFINED, rank)
        groups["gloo", size] = dist.new_group(list(range(size)))
    if dist.is_nccl_available() and importlib.import_module("torch").cuda.is_available():
        # NCCL takes one rank a GPU.
        groups["nccl", 1] = dist.new_group([0], backend="nccl")
        groups["gloo+nccl", 1] = dist.new_group([0], backend="cpu:gloo,cuda:nccl")
        # So these stand in for more: groups that serve only CUDA tensors take NCCL's code in ours.
        for size in SIZES[1:]:
            groups["cuda:gloo", size] = dist.new_group(list(range(size)), backend="cuda:gloo")

    with socket.socket(socket.AF_UNIX) as door:
        door.connect(f"{folder}/door")
        connection = Connection(door.detach())
    connection.send(rank)
    for category in (UserWarning, FutureWarning, RuntimeWarning):
        warnings.filterwarnings("error", category=category, module="samebits")
    while True:
        faulthandler.cancel_dump_traceback_later()
        try:
            message = connection.recv_bytes()
        except EOFError:
            break
        # This ends a stuck rank even if the tests have been killed.
        faulthandler.dump_traceback_later(PATIENCE + 10, exit=True)
        engine, size, task, arguments = pickle.loads(message)
        try:
            outcome = task(groups[engine, size], *arguments)
        except Exception as error:
            error.add_note(traceback.format_exc())
            outcome = error
        connection.send(outcome)
    faulthandler.dump_traceback_later(10, exit=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    _serve(sys.argv[1])
