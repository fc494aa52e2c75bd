"""Published language models, unmodified. `make test-models` downloads and runs them."""

import os

import pytest

import samebits as sb

if not os.environ.get("SAMEBITS_TEST_MODELS"):
    pytest.skip("set SAMEBITS_TEST_MODELS=1 to download models", allow_module_level=True)

import torch
import transformers

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PROMPTS = (
    "The sum of many small numbers depends on their order.",
    "Nothing in this second prompt, which is a good deal longer than the first, should reach it.",
)


def load(name, dtype):
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype).to(DEVICE)


def padded(model, tokenizer, side):
    batch = tokenizer(list(PROMPTS), padding=True, padding_side=side, return_tensors="pt").to(
        DEVICE
    )
    mask = batch["attention_mask"]
    return model(**batch, position_ids=(mask.cumsum(1) - 1).clamp_min(0)).logits[0, mask[0] == 1]


def token_by_token(model, tokens):
    cache, logits = None, []
    for token in tokens.split(1, 1):
        out = model(token, past_key_values=cache, use_cache=True)
        cache = out.past_key_values
        logits.append(out.logits[0])
    return torch.cat(logits)


language_models = pytest.mark.parametrize(
    "name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
)
both_types = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)


@language_models
@both_types
@torch.no_grad()
def test_logits_depend_only_on_the_prompt(name, dtype):
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(name), load(name, dtype)
    tokenizer.pad_token = tokenizer.eos_token
    tokens = tokenizer(PROMPTS[0], return_tensors="pt").input_ids.to(DEVICE)
    with sb.reproducible():
        alone = model(tokens).logits[0]
        for other in (
            padded(model, tokenizer, "right"),
            padded(model, tokenizer, "left"),
            token_by_token(model, tokens),
        ):
            sb.testing.assert_same_bits(other, alone)
        model.generate(
            tokens,
            do_sample=True,
            top_k=20,
            top_p=0.9,
            max_new_tokens=2,
            pad_token_id=tokenizer.eos_token_id,
        )


@language_models
@both_types
@torch.no_grad()
def test_logits_are_as_accurate_as_stock(name, dtype):
    """In bfloat16 the error comes from storing activations, as stock does too. Which is less is
    then a matter of chance for each text, so this is a sign test.
    """
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(name), load(name, dtype)
    words = tokenizer(" ".join(PROMPTS * 3), return_tensors="pt").input_ids[0].to(DEVICE)
    texts = words.unfold(0, 24, 1)[:32]
    with sb.reproducible():
        ours = model(texts).logits
    stock, truth = model(texts).logits, model.double()(texts).logits
    errors = [(x - truth).square().mean((1, 2)) for x in (ours, stock)]
    wins, rms = int((errors[0] <= errors[1]).sum()), [x.mean().sqrt().item() for x in errors]
    print(f"{name}, {dtype}: RMS error {rms[0]:.3g}, stock {rms[1]:.3g}; no worse in {wins} of 32")
    assert rms[0] <= rms[1] if dtype is torch.float32 else wins >= 8


@pytest.mark.parametrize("name", ["openai-community/gpt2", "timm/resnet18.a1_in1k"])
@pytest.mark.parametrize("training", [False, True])
def test_the_checker_finds_nothing_wrong_forward_or_backward(name, training):
    torch.manual_seed(0)
    if "resnet" in name:
        model, x = pretrained_resnet().to(DEVICE), torch.randn(2, 3, 224, 224)
    else:
        model = load(name, torch.float32)
        x = transformers.AutoTokenizer.from_pretrained(name)(
            " ".join(PROMPTS), return_tensors="pt"
        ).input_ids

    def step(x):
        logits = model.train(training)(x)
        logits = getattr(logits, "logits", logits).flatten(0, -2)
        torch.nn.functional.cross_entropy(
            logits, torch.arange(len(logits), device=DEVICE)
        ).backward()

    report = sb.check(step, x.to(DEVICE), allow="tf32")
    print(f"{name}: {report.unchecked_share:.1%} of {sum(report.counts.values()):,} unchecked")
    assert report.verdict == "rounding", str(report)


def pretrained_resnet():
    """timm's weights, in a ResNet-18 whose tensors come in the same order."""
    import huggingface_hub
    import safetensors.torch
    import torch_models

    path = huggingface_hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    saved, model = safetensors.torch.load_file(path), torch_models.resnet()

    def place(name):
        *block, part, _ = name.replace("downsample.", "downsample").split(".")
        parts = ["conv1", "bn1", "conv2", "bn2", "downsample0", "downsample1", "fc"]
        return part == "fc", block, parts.index(part)

    theirs = sorted(
        {name.rpartition(".")[0] for name in saved}, key=lambda name: place(f"{name}.x")
    )
    ours = [module for module in model.modules() if hasattr(module, "weight")]
    for module, prefix in zip(ours, theirs, strict=True):
        module.load_state_dict({key: saved[f"{prefix}.{key}"] for key in module.state_dict()})
    return model
