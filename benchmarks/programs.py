"""Whole PyTorch programs under `reproducible`, beside stock PyTorch with TF32 off.

It runs on a GPU if there is one, and else on smaller inputs. Arguments keep only rows that contain
them.
"""

import functools
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial

os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")

import networks
import torch
import transformers
from timing import Row, record, report
from torch.nn import functional

import samebits as sb

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
FIRST_STEP = "--first-step"
wait = torch.cuda.synchronize if ON_GPU else lambda: None


def row(name, make, target, make_peer=None):
    """A program is built at its first call, which is not timed, so a skipped row costs nothing."""
    ours, peer = functools.cache(make), functools.cache(make_peer or make)
    target = target if ON_GPU else None
    return Row(name, lambda: ours()(), lambda: peer()(), target, setting=sb.reproducible)


def backward(model, loss):
    def call():
        model.zero_grad()
        loss().backward()

    return call


def training(model, loss, optimiser):
    gradients = backward(model, loss)
    return lambda: (gradients(), optimiser.step())


def classifying(model, images):
    x = torch.randn(images, 3, 224, 224, device=DEVICE)
    labels = torch.randint(1000, (images,), device=DEVICE)
    return model.to(DEVICE), lambda: model(x, labels=labels).loss


def resnet(images):
    model, loss = classifying(networks.resnet50(), images)
    return training(model, loss, torch.optim.SGD(model.parameters(), 1e-3, 0.9))


def vit(layers, images):
    return backward(*classifying(networks.vit_b16(layers), images))


def graph_network(nodes, edges):
    model = networks.GraphNetwork(nodes, edges).to(DEVICE)
    x = torch.randn(nodes, 256, device=DEVICE)
    return backward(model, lambda: model(x).square().mean())


def perceptron():
    model, x = networks.perceptron().to(DEVICE), torch.randn(64, 256, device=DEVICE)
    labels = torch.randint(10, (64,), device=DEVICE)
    adam = torch.optim.Adam(model.parameters(), 1e-5)
    return training(model, lambda: functional.cross_entropy(model(x), labels), adam)


def convnext(images):
    config = transformers.ConvNextConfig(num_labels=1000)
    return backward(*classifying(transformers.ConvNextForImageClassification(config), images))


def t5(*shape):
    config = transformers.T5Config(decoder_start_token_id=0)
    model, text = transformers.T5ForConditionalGeneration(config).to(DEVICE), tokens(*shape)
    return backward(model, lambda: model(text, labels=text, use_cache=False).loss)


def swin(images):
    config = transformers.SwinConfig(num_labels=1000)
    return backward(*classifying(transformers.SwinForImageClassification(config), images))


def attention(heads, length, dtype):
    q, k, v = torch.randn(3, 1, heads, length, 128, device=DEVICE, dtype=dtype)
    return partial(functional.scaled_dot_product_attention, q, k, v, is_causal=True)


def product(m, k, n):
    a, b = (torch.randn(x, device=DEVICE, dtype=torch.bfloat16) for x in ((m, k), (n, k)))
    return partial(functional.linear, a, b)


@functools.cache
def llama():
    with torch.device(DEVICE):
        return networks.llama_1b(*((16, 128256) if ON_GPU else (2, 8192)))


def tokens(*shape):
    return torch.randint(8192, shape, device=DEVICE)


def reading(length):
    return torch.no_grad()(partial(llama(), tokens(1, length), use_cache=False))


def learning(*shape):
    text = tokens(*shape)
    return backward(llama(), lambda: llama()(text, labels=text, use_cache=False).loss)


@torch.no_grad()
def decoding(batch, context):
    cache = llama()(tokens(batch, context), logits_to_keep=1).past_key_values
    last = tokens(batch, 1)
    return torch.no_grad()(lambda: (llama()(last, past_key_values=cache), cache.crop(-1)))


@torch.no_grad()
def decoding_in_place(batch, context, wrap):
    """With a static cache, which a CUDA graph or a compiler needs."""
    model = llama()
    cache = transformers.StaticCache(model.config, max_cache_len=context + 1)
    model(tokens(batch, context), past_key_values=cache, logits_to_keep=1)
    last, place = tokens(batch, 1), torch.full((1, 1), context, device=DEVICE)

    @torch.no_grad()
    def step():
        for layer in cache.layers:
            layer.cumulative_length.fill_(context)
        return model(last, past_key_values=cache, position_ids=place).logits

    return wrap(step)


def compiled_and_warm(step):
    compiled = torch.compile(step)
    for _ in range(10):
        compiled()
    return torch.no_grad()(compiled)  # as it was warmed


def captured(step):
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return lambda keep=step: graph.replay()


def rows():
    def size(on_gpu, on_cpu):
        return on_gpu if ON_GPU else on_cpu

    images = size(64, 2)
    yield row(f"ResNet-50, training step, {images} images", partial(resnet, images), 1.5)
    nodes, edges = size((170_000, 2_300_000), (10_000, 135_000))
    name = f"GCN of {nodes:,} nodes, forward and backward"
    yield row(name, partial(graph_network, nodes, edges), 1.2)
    layers, images = size((12, 32), (2, 4))
    name = f"ViT-B/16 of {layers} layers, forward and backward, {images} images"
    yield row(name, partial(vit, layers, images), 1.2)
    yield row("4 x 256 MLP, training step with Adam", perceptron, 1.8)

    images, (batch, length) = size((32, (16, 256)), (2, (2, 64)))
    yield row(f"ConvNeXt-T, forward and backward, {images} images", partial(convnext, images), None)
    name = f"T5-small, forward and backward, {batch} x {length} tokens"
    yield row(name, partial(t5, batch, length), None)
    yield row(f"Swin-T, forward and backward, {images} images", partial(swin, images), None)

    heads, length = size((32, 4096), (4, 1024))
    for dtype in (torch.float32, torch.bfloat16):
        name = f"causal attention in {str(dtype)[6:]}, {heads} x {length} x 128, over float32"
        ours, peer = (partial(attention, heads, length, x) for x in (dtype, torch.float32))
        yield row(name, ours, 1.5, peer)

    name, length, context = size(("Llama of 1B", 2048, 512), ("2 layers of Llama", 256, 128))
    yield row(f"{name}, {length:,} tokens", partial(reading, length), 4.5)
    batch, length = size((4, 1024), (1, 128))
    both_ways = partial(learning, batch, length)
    yield row(f"{name}, forward and backward, {batch} x {length:,}", both_ways, 5)
    yield row(f"{name}, next token after {context}", partial(decoding, 1, context), 1.5)
    compiled = partial(decoding_in_place, 1, context, compiled_and_warm)
    yield row(f"{name}, next token, compiled", compiled, 0.4, partial(decoding, 1, context))
    if ON_GPU:
        for batch, target in ((1, 1.3), (32, 2)):
            graph = partial(decoding_in_place, batch, context, captured)
            yield row(f"{name}, next token as a CUDA graph, batch {batch}", graph, target)
        for m, target in ((1, 1.3), (8, 1.3), (128, 7)):
            yield row(f"{m} x 4096 x 14336 in bfloat16", partial(product, m, 4096, 14336), target)
        yield row("n = 8192 in bfloat16", partial(product, 8192, 8192, 8192), 4)


def compiling(model):
    """How much longer the first step takes than the second, with an empty cache of kernels."""
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"SAMEBITS_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        command = sys.executable, __file__, FIRST_STEP, model
        return float(subprocess.check_output(command, env=variables).split()[-1])


def time_first_step(model):
    step, times = {"ResNet-50": partial(resnet, 8), "Llama": partial(learning, 1, 256)}[model](), []
    step()  # PyTorch's own start
    with sb.reproducible():
        for _ in range(2):
            started = time.perf_counter()
            step(), wait()
            times.append(time.perf_counter() - started)
    print(times[0] - times[1])


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    warnings.simplefilter("ignore", FutureWarning)  # transformers is renaming its arguments
    words = sys.argv[1:]
    if words[:1] == [FIRST_STEP]:
        sys.exit(time_first_step(words[1]))
    report(rows(), words, wait, rounds=3)
    for model in ("ResNet-50", "Llama") * ON_GPU:
        name = f"compiling kernels for {model}'s first step"
        if not words or any(word in name for word in words):
            record(name, compiling(model), None, 10)
