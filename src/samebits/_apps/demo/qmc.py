"""Monte Carlo energies change with the walker count, in one term, and runs never repeat."""

import importlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits import montecarlo
from samebits._apps.demo.report import Comparison, Measurement, Report, Row, measure_all, percentage
from samebits._apps.demo.stock import Stock
from samebits._apps.qmc import (
    Diffusion,
    Water,
    WaterKernel,
    first_walkers,
    helium,
    vmc,
    with_fault,
    write_scalars,
)
from samebits._arrays import to_numpy
from samebits._arrays.fingerprint import fingerprint
from samebits._checker.check import check

_SEED = 1440
_MANY, _REPORTED, _ALONE = 4096, 320, 8
_FAULT_ABOVE = 200
_WATER_BLOCKS, _DMC_BLOCKS = 10, 20
_DMC_TIME_STEP, _STEPS = 0.04, 10

_ERFC_MODULES = {"numpy": "scipy.special", "cupy": "cupyx.scipy.special", "torch": "torch"}


def run(devices: list[str], libraries: list[Stock]) -> Report:
    libraries = [x for x in libraries if x.namespace.__name__ in _ERFC_MODULES]
    cupy = next((x.namespace for x in libraries if x.namespace.__name__ == "cupy"), None)
    usable = devices if cupy else ["cpu"]

    def on_devices(measure: Callable[[Any], Measurement]) -> Callable[[str], Measurement]:
        def on(device: str) -> Measurement:
            if cupy is None or device == "cpu":
                return measure(np)
            with cupy.cuda.Device(int(device.removeprefix("cuda:"))):
                return measure(cupy)

        return on

    def ours_alone(measure: Callable[[Any], Measurement]) -> list[Row]:
        return measure_all([], stock, usable, on_devices(measure))

    positions = first_walkers(Water(), _MANY, _SEED, warm_up=0).positions

    def stock(library: Stock) -> Measurement:
        kernel = WaterKernel(library.put, stock_operations(library.namespace))
        return _at_each_count(kernel, library.put(positions), library.get)

    def ours(xp: Any) -> Measurement:
        return _at_each_count(WaterKernel(xp.asarray), xp.asarray(positions), to_numpy)

    return Report(
        title="an energy that depends on the walker count",
        story="Reported in QMCPACK/qmcpack#1440: for a water molecule, a GPU's local "
        "pseudopotential energy was off by 0.3 Ha with 320 walkers but not with 1, and no run "
        "could be repeated. A compiler was to blame, so the last tables inject the fault."
        + ("" if usable == devices else " To run this case on a GPU, install CuPy."),
        comparisons=[
            Comparison(
                f"Energy terms of water that differ from the same walker's among {_MANY:,}:",
                ("alone", f"among {_REPORTED}", "fingerprint"),
                measure_all(libraries, stock, usable, on_devices(ours)),
            ),
            Comparison(
                "A short diffusion Monte Carlo run of helium, twice:",
                ("energy in Ha", "reruns", "fingerprint"),
                ours_alone(_helium_twice),
            ),
            Comparison(
                f"What 'samebits compare' says of {_WATER_BLOCKS} blocks of water, with and "
                f"without a fault above {_FAULT_ABOVE} walkers:",
                ("1 walker", f"{_REPORTED} walkers", "fingerprint"),
                ours_alone(_find_the_fault),
            ),
            Comparison(
                "What sb.check says of the faulty kernel alone:",
                ("verdict", "term", "least failing walker count"),
                ours_alone(lambda xp: _find_the_count(xp, positions[:_REPORTED])),
            ),
        ],
        failure="gave a walker different energies at different walker counts",
    )


def stock_operations(xp: Any) -> SimpleNamespace:
    """A library's own versions of what the kernel takes from samebits."""
    erfc = importlib.import_module(_ERFC_MODULES[xp.__name__]).erfc
    same_names = {name: getattr(xp, name) for name in ("sum", "matmul", "sin", "cos")}
    return SimpleNamespace(norm=xp.linalg.norm, erfc=erfc, **same_names)


def _at_each_count(
    kernel: WaterKernel, positions: Any, get: Callable[[Any], NDArray[Any]]
) -> Measurement:
    def terms(start: int, stop: int) -> NDArray[Any]:
        return np.column_stack([get(values) for values in kernel(positions[start:stop]).values()])

    among_many = terms(0, _MANY)
    parts = np.concatenate([terms(k, k + 1) for k in range(_ALONE)]), terms(0, _REPORTED)
    changed = [int(np.count_nonzero(part != among_many[: len(part)])) for part in parts]
    digest = fingerprint(among_many)
    cells = (
        *(percentage(n, part.size) for n, part in zip(changed, parts, strict=True)),
        digest[:8],
    )
    return Measurement(cells, any(changed), digest)


def _helium_twice(xp: Any) -> Measurement:
    digests = []
    for _ in range(2):
        system = helium(xp)
        walkers = first_walkers(system, _REPORTED, _SEED)
        dmc = Diffusion.start(system, walkers, _DMC_TIME_STEP, _STEPS)
        for _ in range(_DMC_BLOCKS):
            dmc.run_block()
        energies = [block["LocalEnergy"] for block in dmc.blocks]
        digests.append(fingerprint([energies, dmc.walkers.positions]))
    energy, repeats = montecarlo.estimate(energies), digests[0] == digests[1]
    cells = f"{energy.mean:.3f} +- {energy.error:.3f}", "identical" if repeats else "differ"
    return Measurement((*cells, digests[0][:8]), not repeats, digests[0])


def _find_the_fault(xp: Any) -> Measurement:
    kernel = WaterKernel(xp.asarray)
    sound, faulty = Water(xp, kernel), Water(xp, with_fault(kernel, above=_FAULT_ABOVE))
    results = []
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "sound.s000.scalar.dat"), Path(folder, "faulty.s000.scalar.dat")
        for count in (1, _REPORTED):
            walkers = first_walkers(sound, count, _SEED)
            for system, path in zip((sound, faulty), paths, strict=True):
                write_scalars(path, vmc(system, walkers, _WATER_BLOCKS, _STEPS)[1])
            results.append(montecarlo.compare(*paths))
        digest = fingerprint(montecarlo.read(paths[1])["LocalEnergy"])
    cells = [", in ".join([result.verdict, *result.culprits]) for result in results]
    found = results[0].verdict is montecarlo.Verdict.IDENTICAL and results[1].culprits == [
        "LocalECP"
    ]
    return Measurement((*cells, digest[:8]), not found, digest)


def _find_the_count(xp: Any, positions: NDArray[Any]) -> Measurement:
    faulty = with_fault(WaterKernel(xp.asarray), above=_FAULT_ABOVE)
    report = check(faulty, xp.asarray(positions), batch_axis=0, batch_sizes=[_REPORTED], devices=[])
    terms = [str(finding.key).strip("[']") for finding in report.findings if not finding.ok]
    cells = str(report.verdict), ", ".join(terms), str(report.least_failing_batch)
    return Measurement(cells, cells != ("wrong", "LocalECP", str(_FAULT_ABOVE + 1)), repr(cells))
