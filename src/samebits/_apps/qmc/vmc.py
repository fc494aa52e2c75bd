"""Variational Monte Carlo: Metropolis walks through the square of the trial function."""

import time
from typing import NamedTuple

import samebits as sb

from .system import Array, Block, System, averages

_WARM_UP_STEPS = 100


class Walkers(NamedTuple):
    """The seed, a walker's id and the step are the address of its random numbers."""

    positions: Array  # (walkers, electrons, 3)
    ids: Array
    seed: int
    step: int  # the last that was taken


def first_walkers(system: System, count: int, seed: int, warm_up: int = _WARM_UP_STEPS) -> Walkers:
    ids = system.xp.arange(count)
    draws = sb.random.Generator(seed).at(streams=ids, step=0)
    scatter = draws.normal(scale=0.7, size=(count, *system.homes.shape))
    return metropolis(system, Walkers(system.homes + scatter, ids, seed, 0), warm_up)[0]


def metropolis(system: System, walkers: Walkers, steps: int) -> tuple[Walkers, Array]:
    """The walkers after some moves of all their electrons, and how many each one accepted."""
    xp, rng = system.xp, sb.random.Generator(walkers.seed)
    positions, psi = walkers.positions, system.amplitude(walkers.positions)
    accepted = xp.zeros_like(walkers.ids)
    for step in range(walkers.step + 1, walkers.step + steps + 1):
        draws = rng.at(streams=walkers.ids, step=step)
        proposal = positions + draws.normal(scale=system.step_size, size=positions.shape)
        new_psi = system.amplitude(proposal)
        accept = draws.random() * (psi * psi) < new_psi * new_psi
        positions = xp.where(accept[:, None, None], proposal, positions)
        psi = xp.where(accept, new_psi, psi)
        accepted += accept
    return walkers._replace(positions=positions, step=walkers.step + steps), accepted


def vmc(system: System, walkers: Walkers, blocks: int, steps: int) -> tuple[Walkers, list[Block]]:
    """Measure every walker once at the end of each block of steps."""
    rows = []
    for _ in range(blocks):
        start = time.perf_counter()
        walkers, accepted = metropolis(system, walkers, steps)
        terms = system.energies(walkers.positions)
        row = averages(system.xp, terms, system.xp.ones(len(accepted)))
        row["BlockCPU"] = time.perf_counter() - start
        row["AcceptRatio"] = float(sb.mean(accepted)) / steps
        rows.append(row)
    return walkers, rows
