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
