"""The quantum Monte Carlo example: its physics, and its bits at any walker count on any device."""

import ast
import importlib
import itertools
import json
import math
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from checks import files_limited_to
from places import PLACES

import samebits as sb
from samebits._apps import qmc
from samebits._apps.qmc import water
from samebits._core import settings

EXAMPLES = Path(__file__).parents[2] / "examples"
CORNERS = np.array(list(itertools.product((0.0, 1.0), repeat=3)))
needs_gpu = pytest.mark.skipif("cupy" not in PLACES, reason="needs CuPy and a GPU")


@pytest.fixture(params=["numpy", pytest.param("cupy", marks=needs_gpu)])
def xp(request):
    return importlib.import_module(request.param)


def coulomb_energy(ewald, charges, positions):
    return ewald.within(ewald.place(ewald.charges(charges), positions))


def test_madelung_constant_of_rock_salt(xp):
    ewald = qmc.Ewald(2.0, tolerance=1e-13, put=xp.asarray)
    energy = coulomb_energy(ewald, (-1) ** CORNERS.sum(axis=1), xp.asarray(CORNERS + 0.3))
    assert abs(float(energy) / -4 - 1.747564594633) < 1e-10


def test_a_charged_cell_has_the_energy_of_the_wigner_crystal():
    energy = coulomb_energy(qmc.Ewald(3.0, tolerance=1e-13), [-1.0], np.zeros((1, 3)))
    assert abs(energy * -6 - 2.837297479481) < 1e-10


def test_water_terms_add_up_to_the_ewald_sum_of_all_charges():
    system = qmc.Water()
    positions = qmc.first_walkers(system, 5, seed=1, warm_up=0).positions
    terms = system.energies(positions)
    everything = np.concatenate([positions, np.tile(water.IONS, (5, 1, 1))], axis=1)
    converged = coulomb_energy(qmc.Ewald(water.SIDE, 1e-13), [-1] * 8 + [6, 1, 1], everything)
    assert abs(terms["ElecElec"] + terms["ElecIon"] + terms["IonIon"] - converged).max() < 1e-5

    ions = list(zip(water.IONS, water.VALENCES, water.CORE_RADII, strict=True))
    pairs = [(math.dist(r, ion), z, core) for r in positions[0] for ion, z, core in ions]
    smeared = sum(z / r - z * math.erf(r / core) / r for r, z, core in pairs)
    assert terms["LocalECP"][0] == pytest.approx(smeared, abs=1e-12)


def test_the_water_kernel_is_periodic():
    rng, kernel = np.random.default_rng(0), qmc.WaterKernel()
    positions = rng.normal(size=(3, 8, 3))
    moved = kernel(positions + water.SIDE * rng.integers(-3, 4, positions.shape))
    for name, values in kernel(positions).items():
        np.testing.assert_allclose(moved[name], values, atol=1e-10)


@pytest.mark.parametrize("make", [qmc.helium, qmc.hydrogen_molecule, qmc.Water])
def test_derivatives_match_finite_differences(make):
    system, h = make(), 1e-4
    positions = qmc.first_walkers(system, 6, seed=2, warm_up=30).positions
    psi = system.amplitude(positions)
    nudges = h * np.eye(positions[0].size).reshape(-1, *positions.shape[1:])
    up, down = (np.array([system.amplitude(positions + s * n) for n in nudges]) for s in (1, -1))
    kinetic = -0.5 * (up + down - 2 * psi).sum(axis=0) / (h * h * psi)
    np.testing.assert_allclose(system.energies(positions)["Kinetic"], kinetic, atol=1e-4)
    if make is not qmc.Water:
        velocity = ((up - down) / (2 * h * psi)).T.reshape(positions.shape)
        np.testing.assert_allclose(system.evaluate(positions).velocity, velocity, atol=1e-6)


def test_swapping_two_electrons_of_one_spin_changes_the_sign():
    positions = np.random.default_rng(0).normal(size=(4, 8, 3))
    swapped = qmc.Water().amplitude(positions[:, [0, 1, 2, 3, 6, 5, 4, 7]])
    np.testing.assert_allclose(swapped, -qmc.Water().amplitude(positions), rtol=1e-10)


@pytest.mark.parametrize(
    ("make", "exact"), [(qmc.helium, -2.903724), (qmc.hydrogen_molecule, -1.174476)]
)
def test_dmc_goes_from_the_variational_energy_to_the_exact_one(make, exact):
    system = make()
    walkers, blocks = qmc.vmc(system, qmc.first_walkers(system, 2000, seed=3), 20, 5)
    variational = sb.montecarlo.estimate([block["LocalEnergy"] for block in blocks])
    assert 0.015 < variational.mean - exact < 0.035

    dmc = qmc.Diffusion.start(system, walkers, time_step=0.05, steps_per_block=10)
    for _ in range(70):
        dmc.run_block()
    energy = sb.montecarlo.estimate([b["LocalEnergy"] for b in dmc.blocks], equilibration=8)
    assert abs(energy.mean - exact) < 3 * energy.error < 0.005
    assert len(set(dmc.walkers.ids.tolist())) == len(dmc.walkers.ids)
    assert dmc.next_id > 3000  # it did branch
    assert abs(len(dmc.walkers.ids) - 2000) < 200


@pytest.mark.skipif("SAMEBITS_TEST_PHYSICS" not in os.environ, reason="takes six minutes of a core")
def test_extrapolated_dmc_energies_to_a_millihartree():
    subprocess.run([sys.executable, EXAMPLES / "qmc_exact_energies.py"], check=True)


def path_and_terms(xp, count):
    system = qmc.Water(xp)
    walkers, path = qmc.first_walkers(system, count, seed=4, warm_up=0), []
    for _ in range(3):
        walkers, _ = qmc.metropolis(system, walkers, 4)
        path.append(walkers.positions)
    return {"path": xp.stack(path, axis=1), **system.energies(walkers.positions)}


def test_a_walker_is_the_same_among_1_320_and_4096(xp):
    many = path_and_terms(np, 4096)
    assert not np.array_equal(many["path"][0, 0], many["path"][0, -1])
    for count in (1, 320) if xp is np else (1, 320, 4096):
        expected = {name: values[:count] for name, values in many.items()}
        sb.testing.assert_same_bits(path_and_terms(xp, count), expected)


def start_dmc(system, count=2500, seed=5):
    return qmc.Diffusion.start(system, qmc.first_walkers(system, count, seed, 10), 0.1, 5)


def finish(dmc, blocks=4):
    while len(dmc.blocks) < blocks:
        dmc.run_block()
    figures = [{name: x for name, x in row.items() if name != "BlockCPU"} for row in dmc.blocks]
    return figures, dmc.walkers.positions, dmc.walkers.ids, dmc.next_id


@pytest.mark.parametrize("make", [qmc.helium, qmc.hydrogen_molecule])
def test_a_dmc_run_is_the_same_however_it_is_run(make, xp, tmp_path):
    expected = finish(start_dmc(make()))
    assert sb.diff(finish(start_dmc(make(), seed=6))[0], expected[0])
    for threads, simd in enumerate(settings.simd_levels() if xp is np else ["portable"], 1):
        with settings.override(threads=threads, simd=simd):
            sb.testing.assert_same_bits(finish(start_dmc(make(xp))), expected)

    for before, after in {(xp, np), (np, xp)}:
        stopped = start_dmc(make(before))
        finish(stopped, blocks=2)
        stopped.save(tmp_path / "checkpoint")
        resumed = qmc.Diffusion.resume(make(after), tmp_path / "checkpoint")
        sb.testing.assert_same_bits(finish(resumed), expected)


def test_threads_do_not_change_a_population_large_enough_to_be_shared():
    runs = []
    for threads in (1, 3):
        with settings.override(threads=threads):
            runs.append(finish(start_dmc(qmc.helium(), count=40_000), blocks=1))
    sb.testing.assert_same_bits(*runs)


@needs_gpu
def test_a_long_dmc_run_is_the_same_on_the_gpu():
    runs = [
        finish(start_dmc(qmc.helium(importlib.import_module(x))), 200) for x in ("numpy", "cupy")
    ]
    sb.testing.assert_same_bits(*runs)


def test_a_stored_checkpoint_of_version_1_resumes():
    stored = Path(__file__).with_name("checkpoint_version_1.json")
    resumed, whole = qmc.Diffusion.resume(qmc.helium(), stored), start_dmc(qmc.helium(), count=4)
    sb.testing.assert_same_bits(finish(resumed, blocks=3), finish(whole, blocks=3))


def test_bad_checkpoints_are_refused(tmp_path):
    path = tmp_path / "checkpoint"
    start_dmc(qmc.helium(), count=3).save(path)
    with pytest.raises(ValueError, match="another system"):
        qmc.Diffusion.resume(qmc.hydrogen_molecule(), path)
    text = path.read_text()
    for content, message in (
        (json.dumps(json.loads(text) | {"version": 2}), "version 2"),
        (text[:-20], "damaged"),
    ):
        path.write_text(content)
        with pytest.raises(ValueError, match=message):
            qmc.Diffusion.resume(qmc.helium(), path)


def places_in(node):
    """Each container of a JSON value, with each of its first keys."""
    keys = list(node) if isinstance(node, dict) else [0] * (isinstance(node, list) and bool(node))
    for key in keys:
        yield node, key
        yield from places_in(node[key])


def test_any_part_of_a_checkpoint_that_is_lost_or_spoilt_is_refused(tmp_path):
    path, dmc = tmp_path / "checkpoint", start_dmc(qmc.helium(), count=3)
    finish(dmc, blocks=1)
    dmc.save(path)
    text, lost = path.read_text(), object()
    count = len(list(places_in(json.loads(text))))
    for k, spoilt in itertools.product(range(count), (lost, None, "7", math.nan, [[]], 10**400)):
        content = json.loads(text)
        node, key = list(places_in(content))[k]
        if spoilt is not lost:
            node[key] = spoilt
        elif node is not content["state"]["blocks"]:  # without a block, it is an earlier state
            del node[key]
        else:
            continue
        path.write_text(json.dumps(content))
        with pytest.raises(ValueError, match=r"checkpoint is .*(damaged|another system|version)"):
            qmc.Diffusion.resume(qmc.helium(), path)
    for content in (b"", b"[" * 100_000, b"\xff\xfe\x00", b"[]"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            qmc.Diffusion.resume(qmc.helium(), path)


def test_a_failed_save_leaves_the_checkpoint_and_its_link_and_mode(tmp_path):
    real, link, dmc = tmp_path / "real", tmp_path / "link", start_dmc(qmc.helium(), count=30)
    real.touch(0o600)
    link.symlink_to(real)
    dmc.save(link)
    before = real.read_bytes()
    with files_limited_to(100), pytest.raises(OSError, match="link"):
        dmc.save(link)
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (before, 0o600)
    assert (link.is_symlink(), sorted(tmp_path.iterdir())) == (True, [link, real])


@pytest.mark.parametrize(("offset", "message"), [(100, "exploded"), (-100, "died out")])
def test_a_population_out_of_control_is_an_error(offset, message):
    dmc = start_dmc(qmc.helium(), count=10)
    dmc.reference_energy += offset
    with pytest.raises(RuntimeError, match=message):
        dmc.run_block()


def test_compare_names_the_term_of_a_fault_in_independent_runs():
    system = qmc.Water(np, qmc.with_fault(qmc.WaterKernel(), above=200, shift=1.0))
    runs = []
    for count in (128, 320):
        _, blocks = qmc.vmc(system, qmc.first_walkers(system, count, seed=count), 20, 12)
        runs.append({name: [block[name] for block in blocks] for name in blocks[0]})
    result = sb.montecarlo.compare(*runs)
    assert result.culprits == ["LocalECP"]
    assert "LocalEnergy" in result.differing


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["qmc.py", *arguments.split()])
        runpy.run_path(str(EXAMPLES / "qmc.py"), run_name="__main__")

    return run


def test_the_script_resumes_and_writes_files_that_lose_no_bit(script, xp):
    options = "h2 --walkers 20 --steps 3 --vmc-blocks 2" + " --gpu" * (xp is not np)
    script(f"{options.removesuffix(' --gpu')} --out whole --blocks 6")
    script(f"{options} --out parts --blocks 2")
    script(f"{options} --out parts --blocks 6 --resume")
    files = "whole.s001.scalar.dat", "parts.s001.scalar.dat"
    assert sb.montecarlo.compare(*files).verdict == "identical"
    blocks = json.loads(Path("whole.checkpoint.json").read_text())["state"]["blocks"]
    assert sb.montecarlo.read(files[0])["Kinetic"].tolist() == [row["Kinetic"] for row in blocks]
    with pytest.raises(SystemExit, match=r"missing\.checkpoint"):
        script("helium --out missing --resume")


def test_the_script_replaces_a_checkpoint_only_when_asked(script):
    options = "--walkers 20 --steps 3 --vmc-blocks 2 --blocks 2"
    script(f"h2 {options}")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for system in ("h2", "helium", "water"):
        with pytest.raises(SystemExit, match=r"earlier run.*--resume.*--overwrite"):
            script(f"{system} {options} --seed 2")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before

    Path("qmc.s001.scalar.dat").unlink()
    script(f"h2 {options} --resume")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    script(f"h2 {options} --seed 2 --overwrite")
    assert json.loads(Path("qmc.checkpoint.json").read_text())["state"]["walkers"]["seed"] == 2


def test_the_script_tests_its_files_before_the_work(script, monkeypatch):
    monkeypatch.setattr(qmc, "first_walkers", lambda *_: pytest.fail("the work began"))
    Path("folder.s001.scalar.dat").mkdir()
    Path("tied.s001.scalar.dat").symlink_to("tied.checkpoint.json")
    Path("cut.checkpoint.json").write_text('{"format": "samebits.qmc.checkpoint", "version": 1}')
    for arguments, message in {
        "water --out absent/run": "No such file.*absent/run",
        "h2 --out folder": "is a folder",
        "h2 --out tied": "are one",
        "h2 --out cut --resume": "damaged",
    }.items():
        with pytest.raises(SystemExit, match=message):
            script(arguments)


def test_the_script_shows_a_fault_only_above_its_walker_count(script, xp):
    options = "water --walkers 6 --steps 3 --vmc-blocks 10"
    script(f"{options} --out good")
    for above, culprits in ((6, []), (5, ["LocalECP"])):
        script(f"{options} --out bad --fault-above {above}" + " --gpu" * (xp is not np))
        result = sb.montecarlo.compare("good.s000.scalar.dat", "bad.s000.scalar.dat")
        assert (result.verdict, result.culprits) == (
            "differ" if culprits else "identical",
            culprits,
        )


def test_the_example_uses_only_public_names():
    for path in Path(qmc.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 1 or (node.level == 0 and "samebits" not in node.module), path
            elif isinstance(node, ast.alias) and "samebits" in node.name:
                assert (node.name, node.asname) == ("samebits", "sb"), path
            elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "sb":
                assert node.attr in sb.__all__, path
