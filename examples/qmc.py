"""Quantum Monte Carlo with the same bits on the CPU and the GPU. It writes scalar.dat files.

    python examples/qmc.py helium --out he            # VMC, then DMC; --gpu needs CuPy
    python examples/qmc.py water --out good
    python examples/qmc.py water --out bad --fault-above 200
    samebits compare good.s000.scalar.dat bad.s000.scalar.dat

The physics is in src/samebits/_apps/qmc, so that `samebits demo` can run it too. Start with vmc.py.
"""

import argparse
import importlib
import sys
from pathlib import Path

import samebits as sb
from samebits._apps import qmc


def main():
    args = parse_arguments()
    vmc_scalars, scalars, checkpoint = (
        Path(f"{args.out}.{end}")
        for end in ("s000.scalar.dat", "s001.scalar.dat", "checkpoint.json")
    )
    if checkpoint.exists() and not (args.resume or args.overwrite):
        raise ValueError(
            f"{checkpoint} holds an earlier run. Continue it with --resume, choose another --out, "
            "or replace it with --overwrite."
        )
    xp = importlib.import_module("cupy" if args.gpu else "numpy")
    if args.system == "water":
        qmc.check_writable(vmc_scalars)
        kernel = qmc.WaterKernel(xp.asarray)
        if args.fault_above is not None:
            kernel = qmc.with_fault(kernel, args.fault_above)
        run_vmc(qmc.Water(xp, kernel), vmc_scalars, args)
        return

    qmc.check_writable(scalars, checkpoint, *[] if args.resume else [vmc_scalars])
    system = qmc.helium(xp) if args.system == "helium" else qmc.hydrogen_molecule(xp)
    if args.resume:
        dmc = qmc.Diffusion.resume(system, checkpoint)
        if dmc.blocks:  # the run may have been stopped between its two files
            qmc.write_scalars(scalars, dmc.blocks)
    else:
        walkers = run_vmc(system, vmc_scalars, args)
        dmc = qmc.Diffusion.start(system, walkers, args.time_step, args.steps)
    while len(dmc.blocks) < args.blocks:
        dmc.run_block()
        dmc.save(checkpoint)
        qmc.write_scalars(scalars, dmc.blocks)
    report("DMC", dmc.blocks, scalars)


def run_vmc(system, scalars, args):
    walkers = qmc.first_walkers(system, args.walkers, args.seed)
    walkers, blocks = qmc.vmc(system, walkers, args.vmc_blocks, args.steps)
    qmc.write_scalars(scalars, blocks)
    report("VMC", blocks, scalars)
    return walkers


def report(method, blocks, path):
    energies = [block["LocalEnergy"] for block in blocks]
    energy, digest = sb.montecarlo.estimate(energies), sb.fingerprint(energies)[:16]
    print(f"{method}  {energy.mean:.4f} +- {energy.error:.4f} Ha  fingerprint {digest}  {path}")


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("system", choices=["helium", "h2", "water"], help="water runs VMC only")
    add("--out", default="qmc", help="the start of each file's name (%(default)s)")
    add("--gpu", action="store_true", help="use CuPy in place of NumPy")
    add("--seed", type=int, default=1, help="(%(default)s)")
    add("--walkers", type=int, default=320, help="(%(default)s)")
    add("--steps", type=int, default=25, help="in a block (%(default)s)")
    add("--vmc-blocks", type=int, default=40, help="(%(default)s)")
    add("--blocks", type=int, default=200, help="of DMC, in all (%(default)s)")
    add("--time-step", type=float, default=0.02, help="of DMC (%(default)s)")
    add("--resume", action="store_true", help="continue DMC, with the checkpoint's settings")
    add("--overwrite", action="store_true", help="start afresh, though --out has a checkpoint")
    add("--fault-above", type=int, metavar="N", help="for water: break a term above N walkers")
    args = parser.parse_args()
    for name in ("walkers", "steps", "vmc_blocks", "blocks", "time_step"):
        if not getattr(args, name) > 0:
            parser.error(f"--{name.replace('_', '-')} must be positive")
    if args.resume if args.system == "water" else args.fault_above is not None:
        parser.error("--resume is for helium and h2, and --fault-above for water")
    if args.resume and args.overwrite:
        parser.error("choose either --resume or --overwrite")
    if not args.out.isprintable():
        parser.error(f"--out {args.out!r} holds a control character")
    return args


if __name__ == "__main__":
    try:
        main()
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")
