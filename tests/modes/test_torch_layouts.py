"""Results have stock PyTorch's strides. OpInfo's samples hold few images, so here are more."""

import itertools

import pytest
from places import PLACES

import samebits as sb

torch = pytest.importorskip("torch")

F = torch.nn.functional


def by_rank(pattern, x):
    return getattr(F, pattern.format(x.ndim - 2))


def kernel(x, *channels, size=3):
    return x.new_ones(*channels, *[size] * (x.ndim - 2))


def last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


LINEAR = {3: "linear", 4: "bilinear", 5: "trilinear"}
CALLS = {
    "conv": lambda x: by_rank("conv{}d", x)(x, kernel(x, 6, 4), x.new_ones(6)),
    "conv, weight last": lambda x: by_rank("conv{}d", x)(x, last(kernel(x, 6, 4))),
    "conv of one pixel": lambda x: by_rank("conv{}d", x)(x, last(kernel(x, 6, 4, size=1))),
    "depthwise": lambda x: by_rank("conv{}d", x)(x, kernel(x, 4, 1), groups=4, padding=1),
    "dilated": lambda x: by_rank("conv{}d", x)(x, kernel(x, 6, 4), dilation=2),
    "transposed": lambda x: by_rank("conv_transpose{}d", x)(x, kernel(x, 4, 6), stride=2),
    "max_pool": lambda x: by_rank("max_pool{}d", x)(x, 2),
    "avg_pool": lambda x: by_rank("avg_pool{}d", x)(x, 2),
    "adaptive_avg_pool": lambda x: by_rank("adaptive_avg_pool{}d", x)(x, 3),
    "adaptive_max_pool": lambda x: F.adaptive_max_pool2d(x, 3) if x.ndim < 5 else x,
    "nearest": lambda x: F.interpolate(x, scale_factor=2),
    "nearest-exact": lambda x: F.interpolate(x, scale_factor=2, mode="nearest-exact"),
    "linear": lambda x: F.interpolate(x, scale_factor=2, mode=LINEAR[x.ndim]),
    "group_norm": lambda x: F.group_norm(x, 2),
    "batch_norm": lambda x: F.batch_norm(x, None, None, *x.new_ones(2, 4), training=True),
    "batch_norm, plain": lambda x: F.batch_norm(x, *x.new_ones(2, 4)),
    "instance_norm": F.instance_norm,
    "layer_norm": lambda x: F.layer_norm(x, x.shape[-1:]),
    "rms_norm": lambda x: F.rms_norm(x, x.shape[-1:]),
    "dropout": F.dropout,
    "feature_dropout": lambda x: torch.feature_dropout(x, 0.5, True),
    "alpha_dropout": lambda x: F.alpha_dropout(x, training=True),
    "randn_like": torch.randn_like,
    "bernoulli": lambda x: (x * 0).bernoulli(),
    "normal": lambda x: torch.normal(x, 1.0),
    "softmax": lambda x: x.softmax(1),
    "cumsum": lambda x: x.cumsum(1),
    "sum": lambda x: x.sum(2, keepdim=True),
    "amax": lambda x: x.amax(2, keepdim=True),
    "max": lambda x: x.max(2, keepdim=True).values,
    "glu": lambda x: F.glu(x, 1),
    "logsigmoid": F.logsigmoid,
    "prelu": lambda x: F.prelu(x, x.new_ones(4)),
    "add with alpha": lambda x: torch.add(x, x.contiguous(), alpha=2),
    "div": lambda x: x.contiguous()[:1] / x,
    "exp into out": lambda x: torch.exp(x.detach(), out=x.new_empty(0)),
    "mse_loss": lambda x: F.mse_loss(x, x, reduction="none"),
    "huber_loss": lambda x: F.huber_loss(x, x, reduction="none"),
    "bce": lambda x: F.binary_cross_entropy(x * 0, x * 0, reduction="none"),
    "bce with logits": lambda x: F.binary_cross_entropy_with_logits(x, x, reduction="none"),
    "index_add": lambda x: x.index_add(0, x.new_zeros(2).long(), x),
    "scatter_add": lambda x: x.scatter_add(0, (x * 0).long(), x),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x),
}
LAYOUTS = {
    "plain": lambda x: x,
    "channels last": last,
    "cropped": lambda x: last(x)[..., :-1],
    "heads together": lambda x: x.transpose(1, 2).contiguous().transpose(1, 2),
}


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * ("torch-cuda" in PLACES)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_results_have_stocks_strides(device, dtype):
    def strides():
        found = {}
        for name, layout, rank in itertools.product(CALLS, LAYOUTS, (1, 2, 3)):
            x = torch.ones(2, 4, *(6, 7, 8)[-rank:], dtype=dtype, device=device)
            try:
                out = CALLS[name](LAYOUTS[layout](x).requires_grad_())
            except NotImplementedError:
                continue
            found[name, layout, rank] = [
                s for s, n in zip(out.stride(), out.shape, strict=True) if n > 1
            ]
        return found

    stock = strides()
    with sb.reproducible():
        ours = strides()
    wrong = [
        f"{case}: {ours.get(case)}, not {right}"
        for case, right in stock.items()
        if ours.get(case) != right
    ]
    assert len(stock) > 400
    assert not wrong, "\n".join(wrong)
