"""The water kernel beside the same code on NumPy, or with --gpu on CuPy, and `samebits compare`.

Other arguments keep only rows that contain them.
"""

import importlib
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from timing import Row, report

from samebits._apps.demo.qmc import stock_operations
from samebits._apps.qmc import Water, WaterKernel, first_walkers

TERMS = "Kinetic", "ElecElec", "LocalECP", "NonLocalECP"
LAYOUTS = {
    "scalar.dat": (" ", "%10d", "%19.10e"),
    "CSV of 10 digits": (",", "%d", "%.10g"),
    "CSV of 17 digits": (",", "%d", "%.17g"),
}


def kernel_rows(xp):
    ours, peer = WaterKernel(xp.asarray), WaterKernel(xp.asarray, stock_operations(xp))
    positions = xp.asarray(first_walkers(Water(), 4096, seed=1, warm_up=10).positions)
    for count, target in ((4096, 3), (320, None)):
        some = positions[:count]
        yield Row(f"kernel, {count:,} walkers", partial(ours, some), partial(peer, some), target)


def write_run(path, rows, seed, delimiter, index_format, number_format):
    """Twelve columns like QMCPACK's, with an autocorrelation time of 200 rows."""
    rng = np.random.default_rng(seed)
    noise = lfilter([0.01], [1, -0.99], rng.normal(size=(4, rows)))
    terms = noise + np.array([[14], [17], [-57], [2]])
    potential = terms[1:].sum(axis=0) + 7
    energy = potential + terms[0]
    columns = {"index": np.arange(rows), "LocalEnergy": energy, "LocalEnergy_sq": energy**2}
    columns |= {"LocalPotential": potential, **dict(zip(TERMS, terms, strict=True))}
    columns |= {"IonIon": np.full(rows, 7.0), "BlockWeight": np.full(rows, 960.0)}
    columns |= {"BlockCPU": rng.random(rows), "AcceptRatio": rng.random(rows)}
    table, header = np.column_stack(list(columns.values())), delimiter.join(columns)
    np.savetxt(path, table, [index_format] + [number_format] * 11, delimiter, header=header)


def compare_rows(folder, only):
    for layout, rows in [("scalar.dat", 250_000), *((layout, 1_000_000) for layout in LAYOUTS)]:
        name = f"compare, {layout}, {rows:,} rows"
        if only and not any(word in name for word in only):
            continue
        paths = [Path(folder, f"run{seed}") for seed in (1, 2)]
        for seed, path in enumerate(paths):
            write_run(path, rows, seed, *LAYOUTS[layout])
        command = [sys.executable, "-m", "samebits", "compare", *paths]
        call = partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)
        yield Row(name, call, None, 10 if rows == 1_000_000 else None)


if __name__ == "__main__":
    only = [word for word in sys.argv[1:] if word != "--gpu"]
    if "--gpu" in sys.argv:
        cupy = importlib.import_module("cupy")
        print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
        report(kernel_rows(cupy), only, wait=cupy.cuda.runtime.deviceSynchronize)
    else:
        report(kernel_rows(np), only)
        with tempfile.TemporaryDirectory() as folder:
            report(compare_rows(folder, only), only, rounds=3)
