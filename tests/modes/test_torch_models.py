"""Whole models give one set of bits on every device. The fingerprints guard the frozen formulas."""

import pytest
from checks import assert_bits
from places import PLACES

import samebits as sb

torch = pytest.importorskip("torch")

from torch_models import Gpt, resnet, trained  # noqa: E402


@pytest.fixture(params=["cpu", "cuda"][: 1 + ("torch-cuda" in PLACES)])
def device(request):
    with sb.reproducible(), torch.device(request.param):
        torch.manual_seed(0)
        yield request.param


def fingerprint(*tensors):
    return sb.fingerprint(torch.cat([x.detach().flatten().double() for x in tensors]))[:16]


@pytest.mark.parametrize(
    ("dtype", "right"), [(torch.float32, "2b5b4c8738c9ac54"), (torch.bfloat16, "7f4c07e895479d6b")]
)
def test_a_gpt_2_shaped_model(device, dtype, right):
    model, tokens = Gpt(5000, 32, 768, 12, 2).to(dtype).eval(), torch.randint(5000, (3, 32))
    with torch.inference_mode():
        logits = model(tokens)
    assert fingerprint(logits) == right
    assert_bits(model(tokens[1:2, :9]).detach().float(), logits[1:2, :9].float().cpu().numpy())


def test_resnet_18(device):
    model, images = resnet(), torch.randn(2, 3, 64, 64)
    with torch.no_grad():
        model(images)  # so that the running statistics are not trivial
        logits = model.eval()(images)
        alone = model(images[1:].contiguous(memory_format=torch.channels_last))
    assert fingerprint(logits) == "02f779279873ead2"
    assert_bits(alone, logits[1:].cpu().numpy())


def counting():
    tokens = (torch.randint(20, (4, 1)) + torch.arange(13)) % 20
    return tokens[:, :-1], tokens[:, 1:]


def coloured():
    classes = torch.randint(3, (8,))
    return torch.randn(8, 3, 16, 16) + torch.eye(3)[classes][..., None, None], classes


@pytest.mark.parametrize(
    ("build", "batch", "right"),
    [
        (lambda: Gpt(20, 12, 16, 2, 2), counting, "63b256a61d9b486c"),
        (lambda: resnet((4, 4, 8), 3), coloured, "333609352c293a33"),
    ],
    ids=["transformer", "convolutional"],
)
def test_twenty_steps_of_adamw(device, build, batch, right):
    losses = trained(model := build(), batch)
    assert sum(losses[-5:]) < 0.8 * sum(losses[:5])
    assert fingerprint(*model.state_dict().values()) == right


@pytest.mark.parametrize(
    "optimiser",
    [
        torch.optim.AdamW,
        lambda *args, **options: torch.optim.SGD(
            *args, momentum=0.9, weight_decay=0.1, nesterov=True, **options
        ),
    ],
)
def test_optimisers_give_the_same_bits_with_and_without_foreach(device, optimiser):
    def weights(foreach):
        torch.manual_seed(1)
        trained(model := Gpt(20, 12, 8, 2, 1), counting, optimiser, 3, foreach=foreach)
        return fingerprint(*model.parameters())

    assert weights(True) == weights(False)


@pytest.mark.parametrize(
    ("optimiser", "options"),
    [(torch.optim.AdamW, {"fused": True}), (torch.optim.NAdam, {"foreach": True})],
)
def test_an_optimisers_default_is_the_same_on_every_device(device, optimiser, options):
    def weights(**options):
        torch.manual_seed(1)
        trained(model := Gpt(20, 12, 8, 2, 1), counting, optimiser, 4, **options)
        return fingerprint(*model.parameters())

    assert weights() == weights(**options)


def test_pytorchs_own_transformer_and_a_graph_layer(device):
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    padding = torch.arange(5) >= torch.tensor([[5], [3]])
    with torch.no_grad():
        nodes = layer(torch.randn(2, 5, 16), src_key_padding_mask=padding).flatten(0, 1)
    nodes.requires_grad_()
    source, target = torch.randint(10, (2, 200))
    means = torch.zeros(10, 16).scatter_reduce(
        0, target[:, None].expand(-1, 16), nodes[source], "mean"
    )
    adjacency = torch.sparse_coo_tensor(
        torch.stack([target, source]), torch.rand(200), (10, 10), check_invariants=True
    )
    out = torch.sparse.mm(adjacency, means) + adjacency.to_sparse_csr() @ nodes
    assert fingerprint(out, *torch.autograd.grad(out.norm(), nodes)) == "db6824c6cb529448"
