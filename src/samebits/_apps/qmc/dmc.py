"""Diffusion Monte Carlo with importance sampling and branching, for a state without nodes.

A step drifts and diffuses each walker, accepts the move by Metropolis's rule, weighs the walker by
its local energy and turns the weight into copies. The method is that of Reynolds, Ceperley, Alder
and Lester (1982). Its error vanishes with the time step.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import samebits as sb

from .files import damaged, load_checkpoint, save_checkpoint
from .system import Array, Block, averages, total
from .two_electrons import Trial, TwoElectrons
from .vmc import Walkers

_RELAXATION_TIME = 1.0  # in which the population returns to its target
_MAX_GROWTH = 20  # of the population over its target
_SAMPLER_COLUMNS = "BlockCPU", "AcceptRatio", "NumOfWalkers"  # which end each block


@dataclass
class Diffusion:
    """A run in progress. These fields are all of its state."""

    system: TwoElectrons
    walkers: Walkers
    time_step: float
    steps_per_block: int
    target: int  # the population to aim for
    next_id: int
    reference_energy: float  # the last block's
    blocks: list[Block] = field(default_factory=list)

    @classmethod
    def start(
        cls, system: TwoElectrons, walkers: Walkers, time_step: float, steps_per_block: int
    ) -> Self:
        energy = float(sb.mean(total(system.xp, system.energies(walkers.positions))))
        count, next_id = len(walkers.ids), int(walkers.ids.max()) + 1
        return cls(system, walkers, time_step, steps_per_block, count, next_id, energy)

    def run_block(self) -> None:
        xp, start = self.system.xp, time.perf_counter()
        trial = self.system.evaluate(self.walkers.positions)
        history = []
        for _ in range(self.steps_per_block):
            trial, weights, accept, coins = self._move(trial)
            history.append((trial.terms, weights, accept))
            trial = self._branch(trial, weights, coins)

        all_terms, all_weights, all_accepts = zip(*history, strict=True)
        terms = {name: xp.concatenate([one[name] for one in all_terms]) for name in trial.terms}
        row = averages(xp, terms, xp.concatenate(all_weights))
        row["BlockCPU"] = time.perf_counter() - start
        row["AcceptRatio"] = float(sb.mean(xp.concatenate(all_accepts)))
        row["NumOfWalkers"] = len(self.walkers.ids)
        self.blocks.append(row)
        self.reference_energy = row["LocalEnergy"]

    def _move(self, old: Trial) -> tuple[Trial, Array, Array, Array]:
        """The walkers' new values, weights and acceptances, and a uniform number for each."""
        xp, tau = self.system.xp, self.time_step
        positions, ids, seed, last_step = self.walkers
        draws = sb.random.Generator(seed).at(streams=ids, step=last_step + 1)
        diffusion = draws.normal(scale=math.sqrt(tau), size=positions.shape)
        uniform = draws.random(size=(len(ids), 2))

        proposal = positions + tau * old.velocity + diffusion
        new = self.system.evaluate(proposal)
        forward = _squared_length(diffusion)
        backward = _squared_length(positions - proposal - tau * new.velocity)
        ratio = new.amplitude / old.amplitude
        chance = xp.minimum(ratio * ratio * sb.exp((forward - backward) * (0.5 / tau)), 1.0)
        accept = uniform[:, 0] < chance

        rows = accept[:, None, None]
        self.walkers = Walkers(xp.where(rows, proposal, positions), ids, seed, last_step + 1)
        new = Trial(
            xp.where(accept, new.amplitude, old.amplitude),
            xp.where(rows, new.velocity, old.velocity),
            {name: xp.where(accept, new.terms[name], old.terms[name]) for name in old.terms},
        )

        # Rejected moves slow the diffusion, so the weights must see less time pass.
        effective_tau = tau * (sb.dot(chance, forward) / sb.sum(forward))
        crowding = float(sb.log(len(ids) / self.target)) / _RELAXATION_TIME
        energy = 0.5 * (total(xp, old.terms) + total(xp, new.terms))
        weights = sb.exp(effective_tau * (self.reference_energy - crowding - energy))
        return new, weights, accept, uniform[:, 1]

    def _branch(self, trial: Trial, weights: Array, coins: Array) -> Trial:
        """Make floor(weight + coin) copies of each walker. The first keeps its id."""
        xp, limit = self.system.xp, _MAX_GROWTH * self.target
        copies = xp.minimum(weights + coins, limit).astype(xp.int64)
        ends = sb.cumsum(copies)
        count = int(ends[-1])
        if not 0 < count < limit:
            raise RuntimeError(
                f"the population {'exploded' if count else 'died out'} at step "
                f"{self.walkers.step}. Use more walkers or a shorter time step."
            )
        rows = xp.arange(count)
        parents = xp.searchsorted(ends, rows, side="right")
        newborn = rows > (ends - copies)[parents]
        births = sb.cumsum(newborn)
        ids = xp.where(newborn, self.next_id - 1 + births, self.walkers.ids[parents])
        self.next_id += int(births[-1])
        self.walkers = self.walkers._replace(positions=self.walkers.positions[parents], ids=ids)
        terms = {name: values[parents] for name, values in trial.terms.items()}
        return Trial(trial.amplitude[parents], trial.velocity[parents], terms)

    def save(self, path: Path) -> None:
        arrays = {"positions": self.walkers.positions.tolist(), "ids": self.walkers.ids.tolist()}
        walkers = self.walkers._asdict() | arrays
        save_checkpoint(path, vars(self) | {"system": self.system.parameters, "walkers": walkers})

    @classmethod
    def resume(cls, system: TwoElectrons, path: Path) -> Self:
        """Carry on from `save`, on any device, as if the run had never stopped."""
        state = load_checkpoint(path)
        if part := _bad_part(state):
            raise damaged(path, f"its {part} cannot be right")
        if state["system"] != system.parameters:
            raise ValueError(f"{path} is a run of another system. Name another checkpoint.")
        xp, stored = system.xp, state["walkers"]
        arrays = {
            "positions": xp.asarray(stored["positions"], float),
            "ids": xp.asarray(stored["ids"]),
        }
        terms = system.energies(arrays["positions"][:1])
        names = [*averages(xp, terms, xp.ones(1)), *_SAMPLER_COLUMNS]
        if not all(_has_keys(block, names) for block in state["blocks"]):
            raise damaged(path, "a block has other columns than this system's")
        blocks = [{name: block[name] for name in names} for block in state["blocks"]]
        state.update(system=system, walkers=Walkers(**stored | arrays), blocks=blocks)
        return cls(**state)


def _bad_part(state: Any) -> str | None:
    """The first part of a stored state that no run could have written."""
    if not _has_keys(state, [part.name for part in fields(Diffusion)]):
        return "state"
    if not _has_keys(walkers := state["walkers"], Walkers._fields):
        return "walkers"
    ids, blocks = walkers["ids"], state["blocks"]
    if type(ids) is not list or not ids or not all(map(_is_whole, ids)) or len({*ids}) < len(ids):
        return "ids"
    sound = {
        "system": type(state["system"]) is dict,
        "positions": _is_finite(walkers["positions"], (len(ids), 2, 3)),
        "seed": _is_whole(walkers["seed"], below=2**64),
        "step": _is_whole(walkers["step"]),
        "time_step": _is_finite(state["time_step"]) and state["time_step"] > 0,
        "steps_per_block": _is_whole(state["steps_per_block"], least=1),
        "target": _is_whole(state["target"], least=1),
        "next_id": _is_whole(state["next_id"], least=max(ids) + 1),
        "reference_energy": _is_finite(state["reference_energy"]),
        "blocks": type(blocks) is list
        and all(type(row) is dict and all(map(_is_finite, row.values())) for row in blocks),
    }
    return next((part for part, is_sound in sound.items() if not is_sound), None)


def _has_keys(value: object, keys: Sequence[str]) -> bool:
    return type(value) is dict and value.keys() == set(keys)


def _is_whole(value: object, least: int = 0, below: int = 2**56) -> bool:
    return type(value) is int and least <= value < below


def _is_finite(value: object, shape: tuple[int, ...] = ()) -> bool:
    """A number, or nested lists of them with this shape."""
    if not shape:
        return (type(value) is float and math.isfinite(value)) or _is_whole(value)
    if type(value) is not list or len(value) != shape[0]:
        return False
    return all(_is_finite(item, shape[1:]) for item in value)


def _squared_length(vectors: Array) -> Array:
    flat = vectors.reshape(len(vectors), -1)
    return sb.vecdot(flat, flat)
