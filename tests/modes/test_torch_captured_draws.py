"""Random operators in a CUDA graph draw at each replay what an eager call would."""

import pytest
from places import PLACES

import samebits as sb

torch = pytest.importorskip("torch")

from samebits._modes.torch_mode import captured_draws, random  # noqa: E402
from samebits._modes.torch_mode.captured_draws import CapturedDraws  # noqa: E402


def step(x):
    q = x.view(1, 1, -1, 10)
    attended = torch.nn.functional.scaled_dot_product_attention(q, q, q, dropout_p=0.5).flatten()
    return torch.dropout(attended, 0.3, True) + torch.randn_like(x) + torch._standard_gamma(x)


def eager_steps(x, count):
    torch.manual_seed(7)
    with sb.reproducible():
        return [step(x) for _ in range(count)], torch.get_rng_state()


def test_renewed_seeds_are_those_of_eager_calls(monkeypatch):
    """On the CPU, a replay is a second run that is handed the same places in memory."""
    x = torch.ones(50)
    wanted, end = eager_steps(x, 3)
    start = torch.manual_seed(7).get_state()
    draws, places = CapturedDraws("cpu"), []
    stand_in_for = draws.stand_in_for
    monkeypatch.setattr(random, "_draws_of_graph", lambda *_: draws)
    draws.stand_in_for = lambda seed: places.append(stand_in_for(seed)) or places[-1]
    with sb.reproducible():
        step(x)
        draws.finish()
        assert torch.equal(torch.get_rng_state(), start)
        monkeypatch.setattr(random, "_seed_from", lambda _: None)
        for right in wanted:
            draws.renew()
            draws.stand_in_for = lambda _, rest=iter(places): next(rest)  # noqa: B008
            assert torch.equal(step(x), right)
    assert torch.equal(torch.get_rng_state(), end)


def test_a_repeated_seed_keeps_its_place():
    draws = CapturedDraws("cpu")
    first, second, again = (draws.stand_in_for(seed).data_ptr() for seed in (5, 6, 5))
    assert first == again != second


@pytest.mark.parametrize("disturb", [lambda: torch.manual_seed(1), lambda: torch.rand(1)])
def test_another_use_of_the_generator_during_a_capture_is_refused(disturb):
    start = torch.manual_seed(0).get_state()
    draws = CapturedDraws("cpu")
    disturb()
    draws.stand_in_for(int(captured_draws.seeds_from(None, 1)))
    with pytest.raises(sb.UnsupportedOperation, match="no replay could repeat that"):
        draws.finish()
    assert torch.equal(torch.get_rng_state(), start)


def test_a_graph_that_draws_too_often_is_refused(monkeypatch):
    monkeypatch.setattr(captured_draws, "MOST_DRAWS", 2)
    draws = CapturedDraws("cpu")
    with pytest.raises(sb.UnsupportedOperation, match="can hold 2 random operators"):
        list(map(draws.stand_in_for, range(3)))


def test_a_draw_that_no_replay_would_renew_is_refused(monkeypatch):
    monkeypatch.setattr(random, "is_capturing", lambda: True)
    for draws, source, device in (
        (None, None, "cuda"),
        (CapturedDraws("cpu"), torch.Generator(), "cuda"),
        (CapturedDraws("cpu"), None, "cpu"),
    ):
        monkeypatch.setattr(random.CUDA_GRAPHS, "draws", lambda draws=draws: draws)
        with pytest.raises(sb.UnsupportedOperation, match="same random numbers at every replay"):
            random._next_draws(source, device)
    assert random._draws_of_graph(None, torch.device("cuda")) is draws


@pytest.mark.skipif("torch-cuda" not in PLACES, reason="needs a GPU")
def test_replays_of_a_captured_step_equal_eager_steps():
    x, graph = torch.ones(5000, device="cuda"), torch.cuda.CUDAGraph()
    wanted, end = eager_steps(x, 4)
    torch.manual_seed(7)
    with sb.reproducible():
        with torch.cuda.graph(graph):
            out = step(x)
        for right in wanted:
            graph.replay()
            assert torch.equal(out, right)
    assert torch.equal(torch.get_rng_state(), end)
