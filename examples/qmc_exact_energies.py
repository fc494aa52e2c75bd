"""DMC energies of helium and H2, extrapolated to a time step of zero, beside the exact ones.

It takes about six minutes of one core, spread over all cores, and prints the same figures on any
machine. The exit status is 1 unless both agree within three error bars of at most 1 mHa.
"""

import math
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import samebits as sb
from samebits._apps import qmc

SYSTEMS = {"He": (qmc.helium, -2.903724), "H2": (qmc.hydrogen_molecule, -1.174476)}
RUNS = {0.01: 4, 0.02: 2, 0.04: 2}  # at each time step; the shortest weighs most in the fit
WALKERS = 2000
BLOCKS, WARM_UP = 160, 10  # of one unit of imaginary time each


def run(name, time_step, seed):
    system = SYSTEMS[name][0]()
    walkers = qmc.first_walkers(system, WALKERS, seed)
    dmc = qmc.Diffusion.start(system, walkers, time_step, round(1 / time_step))
    for _ in range(BLOCKS):
        dmc.run_block()
    return [block["LocalEnergy"] for block in dmc.blocks[WARM_UP:]]


def extrapolate(time_steps, estimates):
    """Where the weighted least-squares line meets a time step of zero, and its error."""
    t, energies = np.array(time_steps), np.array([one.mean for one in estimates])
    w = np.array([1 / (one.error * one.error) for one in estimates])
    s0, s1, s2 = sb.sum(w), sb.dot(w, t), sb.dot(w, t * t)
    determinant = s0 * s2 - s1 * s1
    return sb.dot(w * (s2 - s1 * t), energies) / determinant, math.sqrt(s2 / determinant)


def main():
    os.environ["SAMEBITS_NUM_THREADS"] = "1"  # the processes fill the cores
    jobs = [(name, step) for step, runs in RUNS.items() for name in SYSTEMS for _ in range(runs)]
    series = {job: [] for job in jobs}
    with ProcessPoolExecutor() as pool:
        futures = [pool.submit(run, *job, seed) for seed, job in enumerate(jobs)]
        for job, future in zip(jobs, futures, strict=True):
            series[job] += future.result()

    agrees = True
    for name, (_, exact) in SYSTEMS.items():
        estimates = [sb.montecarlo.estimate(series[name, step], equilibration=0) for step in RUNS]
        for step, one in zip(RUNS, estimates, strict=True):
            print(f"{name}  time step {step}  {one.mean:.5f} +- {one.error:.5f}")
        energy, error = extrapolate(list(RUNS), estimates)
        sigmas = abs(energy - exact) / error
        print(f"{name}  time step 0     {energy:.5f} +- {error:.5f}  {sigmas:.1f} from {exact}")
        agrees &= sigmas <= 3 and error <= 1e-3
    print("fingerprint", sb.fingerprint(list(series.values()))[:16])
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
