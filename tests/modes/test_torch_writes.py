"""PyTorch's scatters under `reproducible`: their bits, their errors, and what they allocate."""

import numpy as np
import oracle
import pytest
from checks import assert_bits
from places import PLACES
from samples import FLOATS, KINDS, edge_values, generator, sample

import samebits as sb

torch = pytest.importorskip("torch")

FEW, MANY = 24, 3000  # of 700 rows, on either side of the choice to work on written places alone
ROWS, COLUMNS = 700, 9


@pytest.fixture(params=sorted(PLACES.keys() & {"torch-cpu", "torch-cuda"}))
def put(request):
    with sb.reproducible():
        yield lambda x: PLACES[request.param](x.copy())


def operands(count, dtype="float32"):
    rng, kind = generator("writes", count), oracle.FORMATS[dtype].dtype
    x, values = (
        (rng.standard_normal((n, COLUMNS)) * 2.0 ** rng.integers(-9, 9, (n, COLUMNS))).astype(kind)
        for n in (ROWS, count)
    )
    x[::7], values[::5] = -0.0, -0.0
    return x, rng.choice(rng.choice(ROWS, count // 3), count), values


def strided(x):
    """Equal to x, with gaps and with its axes swapped in memory."""
    return x.new_zeros(x.shape[1], 2 * x.shape[0]).T[::2].copy_(x)


def spread(index):
    return index[:, None].repeat(1, COLUMNS)


def columns(index):
    return torch.arange(COLUMNS, device=index.device)


def from_the_end(index):
    """Every other one is negative, so that one place has two names."""
    return index - ROWS * (torch.arange(len(index), device=index.device) % 2)


ADDING = {
    "index_put_": lambda x, i, v: x.index_put_((from_the_end(i),), v, True),
    "by elements": lambda x, i, v: x.index_put_((i[:, None], columns(i)), v, True),
    "axes apart": lambda x, i, v: torch.ops.aten.index_put_(
        x[:, None], (i[:, None], None, columns(i)), v[..., None], True
    ),
    "index_add_": lambda x, i, v: x.index_add_(0, i.int(), v),
    "last axis": lambda x, i, v: x.T.index_add_(-1, i, v.T),
    "scatter_add_": lambda x, i, v: x.scatter_add_(0, spread(i), v),
    "expanded": lambda x, i, v: x.scatter_add_(0, i[:, None].expand(v.shape), v),
    "scatter_reduce_": lambda x, i, v: x.scatter_reduce_(0, spread(i), v, "sum"),
    "put_": lambda x, i, v: x.put_(spread(from_the_end(i)) * COLUMNS + columns(i), v, True),
}
OVERWRITING = {
    "x[i] = v": lambda x, i, v: x.__setitem__(from_the_end(i), v),
    "x[:, i] = v": lambda x, i, v: x.T.__setitem__((slice(None), i), v.T),
    "x[i, j] = v": lambda x, i, v: x.__setitem__((i[:, None], columns(i)), v),
    "index_copy_": lambda x, i, v: x.index_copy_(0, i, v),
    "scatter_": lambda x, i, v: x.scatter_(0, spread(i), v),
    "put_": lambda x, i, v: x.put_(spread(from_the_end(i)) * COLUMNS + columns(i), v),
}
AVERAGING = {
    "mean": lambda x, i, v: x.scatter_reduce_(0, spread(i), v, "mean", include_self=False),
}
EVERY = [*ADDING.values(), *OVERWRITING.values(), *AVERAGING.values()]


def overwritten(x, index, values):
    x = x.copy()
    for k, row in zip(index, values, strict=True):
        x[k] = row
    return x


@pytest.mark.parametrize("count", [FEW, MANY])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_values_are_added_exactly_or_the_last_stays(put, count, dtype):
    x, index, values = operands(count, dtype)
    for calls, reference in ((ADDING, oracle.index_add), (OVERWRITING, overwritten)):
        expected = reference(x, index, values)
        for name, call in calls.items():
            for target in (put(x), strided(put(x))):
                version = target._version
                call(target, put(index), put(values))
                assert_bits(target, expected, name)
                assert target._version == version + 1


def test_functional_forms_leave_their_input(put):
    x, index, values = operands(FEW)
    start, i, v = put(x), put(index), put(values)
    for result in (
        start.index_add(0, i, v),
        start.index_put((i,), v, True),
        start.scatter_add(0, spread(i), v),
        start.put(spread(i) * COLUMNS + columns(i), v, True),
    ):
        assert_bits(result, oracle.index_add(x, index, values))
    assert_bits(start, x)


@pytest.mark.parametrize("count", [FEW, MANY])
def test_means_and_extremes(put, count):
    x, index, values = operands(count)
    counts = np.bincount(index, minlength=ROWS).astype(np.float32)[:, None]
    means = oracle.index_add(np.zeros_like(x), index, values) / np.maximum(counts, 1)
    target = strided(put(x))
    AVERAGING["mean"](target, put(index), put(values))
    assert_bits(target, np.where(counts > 0, means, x))
    largest = x.copy()
    np.maximum.at(largest, index, values)
    assert_bits(put(x).scatter_reduce_(0, spread(put(index)), put(values), "amax"), largest + 0)


@pytest.mark.parametrize("width", [COLUMNS, COLUMNS - 1])
def test_an_expanded_int32_index(put, width):
    x, index, values = operands(FEW)
    i, v = put(index).int()[:, None].expand(FEW, width), put(values)
    sums, last, largest = oracle.index_add(x, index, values), overwritten(x, index, values), x + 0
    np.maximum.at(largest, index, values + 0)
    assert_bits(put(x).scatter_add_(0, i, v)[:, :width], sums[:, :width])
    assert_bits(put(x).scatter_(0, i, v)[:, :width], last[:, :width])
    assert_bits(put(x).scatter_reduce_(0, i, v, "amax")[:, :width], largest[:, :width])


def test_a_source_inside_the_destination_is_read_first(put):
    x, index, _ = operands(FEW)
    for index in (index % FEW, np.arange(FEW) + 1):  # noqa: B020
        for calls, reference in ((ADDING, oracle.index_add), (OVERWRITING, overwritten)):
            for name, call in calls.items():
                target = put(x)
                call(target, put(index), target[:FEW])
                assert_bits(target, reference(x, index, x[:FEW]), name)


def test_a_bad_index_writes_nothing():
    x, index, values = operands(FEW)
    index = np.append(np.arange(FEW - 1), 2 * ROWS)
    with sb.reproducible():
        for call in EVERY:
            target = torch.tensor(x)
            with pytest.raises((IndexError, RuntimeError), match=r"out of|must be at least"):
                call(target, torch.tensor(index), torch.tensor(values))
            assert_bits(target, x)


def test_a_large_scatter_keeps_the_last_value(put):
    """On the CPU that is left to PyTorch, which must not share one line among its threads."""
    index = generator("large scatter").integers(50, size=200_000)
    last = np.zeros(50, np.int64)
    np.maximum.at(last, index, np.arange(len(index)))
    assert_bits(put(0 * last).scatter_(0, put(index), put(np.arange(len(index)))), last)


@pytest.mark.parametrize("by_frequency", [False, True])
def test_the_gradient_of_a_few_rows_of_an_embedding(put, by_frequency):
    x, index, g = operands(FEW)
    weight = put(x).requires_grad_()
    torch.embedding(weight, put(index), int(index[0]), by_frequency).backward(put(g))
    expected = oracle.index_add(np.zeros_like(x), index, g)
    if by_frequency:
        expected /= np.bincount(index, minlength=ROWS).clip(1)[:, None].astype(np.float32)
    expected[index[0]] = 0
    assert_bits(weight.grad, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_write_does_not_visit_the_whole_tensor(dtype, tmp_path):
    """The destination is a sparse file, so a copy of it or a pass over it would touch its pages."""
    resource = pytest.importorskip("resource")
    size = 2**22 * COLUMNS
    x = torch.from_file(str(tmp_path / "x"), shared=True, size=2 * size, dtype=dtype)
    x = x[::2].view(-1, COLUMNS)
    index, values = torch.tensor([5, 2, 5]), torch.ones(3, COLUMNS, dtype=dtype)
    with sb.reproducible():
        for call in EVERY:
            call(x[:ROWS], index, values)
            faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            call(x, index, values)
            assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < 60


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", KINDS)
def test_each_line_of_a_scatter_has_its_own_index(put, dtype, kind):
    """Some kinds of data leave a bin's estimate open, and so take the exact route."""
    values = sample(kind, dtype, (6, 40))
    x = generator(kind).choice(edge_values(dtype), (6, 9))
    x[:3, :7] = 0
    index = generator(kind, dtype).integers(7, size=values.shape)
    index[:2] = [[2], [5]]
    expected = np.stack([oracle.index_add(*line) for line in zip(x, index, values, strict=True)])
    assert_bits(put(x).scatter_add(1, put(index), put(values)), expected)
    assert_bits(put(x).T.scatter_add(0, put(index).T, put(values).T).T, expected)


def test_gradients_of_copies_are_exact_sums(put):
    rng = generator("copies")
    x = put(np.zeros((2, 3, 3, 4), np.float32)).requires_grad_()
    rows, columns = np.arange(6) // 2, np.arange(10) * 2 // 5
    g = (rng.standard_normal((2, 3, 6, 10)) * 1e4 ** rng.random(10)).astype(np.float32)
    (found,) = torch.autograd.grad(torch.nn.functional.interpolate(x, (6, 10)), x, put(g))
    places, zeros = (4 * rows[:, None] + columns).ravel(), np.zeros((6, 12), np.float32)
    assert_bits(found.view(6, 12), oracle.index_add(zeros, places, g.reshape(6, 60), axis=1))


@pytest.mark.parametrize("dtype", ["float32", "int64", "complex64"])
def test_gather_reads_by_an_expanded_int32_index(put, dtype):
    x, rows = np.arange(6000).reshape(-1, 3).astype(dtype), np.array([[2], [1], [0]], "i4")
    found = put(x).gather(0, put(rows).expand(3, 3))
    assert found.tolist() == x[2::-1].tolist()
