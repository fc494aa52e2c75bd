"""Input that is nested past a limit, or that holds itself, gets a clear error."""

import dataclasses
import hashlib
import json

import numpy as np
import pytest
from typer.testing import CliRunner

import samebits as sb
from samebits._apps.cli import app


@dataclasses.dataclass
class Box:
    item: object


WRAPPERS = {"list": lambda x: [x], "tuple": lambda x: (x,), "dict": lambda x: {0: x}, "box": Box}
WALKS = {
    "fingerprint": sb.fingerprint,
    "diff": lambda x: sb.diff(x, x),
    "diff with an array": lambda x: sb.diff(np.ones(1), x),
    "assert_same_bits": lambda x: sb.testing.assert_same_bits(x, x),
}


def nested(wrap, depth, core=1.5):
    for _ in range(depth):
        core = wrap(core)
    return core


@pytest.mark.parametrize("walk", WALKS.values(), ids=WALKS)
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_containers_are_read_to_the_limit_and_no_further(walk, wrap):
    walk(nested(wrap, 200))
    for depth in (201, 5000):
        with pytest.raises(ValueError, match=r"nested up to 200 deep, but .{1,45} goes deeper"):
            walk(nested(wrap, depth))


def test_a_key_may_be_too_deep():
    with pytest.raises(ValueError, match="a key of x"):
        sb.fingerprint({nested(WRAPPERS["tuple"], 5000): 1})


def test_lists_beyond_an_arrays_64_axes_are_sequences():
    array = b"float64 [" + b",".join([b"1"] * 64) + b"]\n" + np.array(1.5, "<f8").tobytes()
    encoded = b"samebits fingerprint 1\n" + b"sequence 1\n" * 2 + array
    assert sb.fingerprint(nested(WRAPPERS["list"], 66)) == hashlib.sha256(encoded).hexdigest()


@pytest.mark.parametrize(
    "call",
    [
        sb.sum,
        sb.exp,
        sb.nn.softmax,
        sb.montecarlo.estimate,
        lambda x: sb.matmul(np.ones(1), x),
        lambda x: sb.montecarlo.compare({"E": x}, {"E": x}),
        lambda x: sb.random.Generator(0).normal(x),
        lambda x: sb.random.Generator(0).sample(x, 1),
    ],
)
def test_a_list_that_can_be_no_array(call):
    twice = []
    twice += [twice, twice]
    for nest in (nested(WRAPPERS["list"], 65), nested(WRAPPERS["list"], 5000), twice):
        with pytest.raises(ValueError, match="up to 64 axes"):
            call(nest)


def test_stored_state_and_reports():
    deep, state = nested(WRAPPERS["list"], 5000), sb.random.Generator(0).state
    for key in ("version", "seed", "step"):
        with pytest.raises(ValueError, match="damaged"):
            sb.random.Generator.from_state(state | {key: deep})
    with pytest.raises(TypeError, match="needs an integer"):
        sb.random.Generator(0).at(deep, 0)
    stored = json.loads(sb.Report(sb.Verdict.EXACT, [], {}).to_json())
    for text in ("[" * 100_000, json.dumps(stored | {"notes": nested(WRAPPERS["list"], 300)})):
        with pytest.raises(ValueError, match=r"not a report.*nested.* 200 deep"):
            sb.Report.from_json(text)


@pytest.mark.parametrize("text", ["-" * 9000 + "1", "1" + "+1" * 4000, "[" * 9000])
def test_text_that_pythons_parser_cannot_follow(tmp_path, text):
    path, header = tmp_path / "deep.npy", text.encode()
    path.write_bytes(b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header)
    with pytest.raises(ValueError, match=r"deep\.npy: the array's header is damaged"):
        sb.montecarlo.read(path)
    np.save(path, 1.0)
    result = CliRunner().invoke(app, ["judge", "--result", str(path), "exp", "--", text])
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "memory" not in result.stderr
