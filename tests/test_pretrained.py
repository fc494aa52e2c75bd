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


@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@torch.no_grad()
def test_logits_depend_only_on_the_prompt_and_are_as_accurate_as_stock(name, dtype):
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(name), load(name, dtype)
    tokenizer.pad_token = tokenizer.eos_token
    tokens, longer = (
        tokenizer(text, return_tensors="pt").input_ids.to(DEVICE)
        for text in (PROMPTS[0], " ".join(PROMPTS * 2))
    )
    with sb.reproducible():
        alone, ours = model(tokens).logits[0], model(longer).logits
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
    stock, truth = model(longer).logits, model.double()(longer).logits
    errors = [(x - truth).square().mean().sqrt().item() for x in (ours, stock)]
    print(f"{name}, {dtype}: RMS error {errors[0]:.3g}, stock {errors[1]:.3g}")
    assert errors[0] <= errors[1]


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
    print(f"{name}: {report.coverage}")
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
