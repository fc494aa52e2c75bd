"""Save the inputs and weights of two GPT-2 layers, which gives the matmul benchmarks two more rows.

It needs the transformers package, and downloads openai-community/gpt2.
"""

from pathlib import Path

import numpy as np
import torch
import transformers
from matmul_workloads import GPT2_LAYERS

MODEL = "openai-community/gpt2"


def main():
    text = (Path(__file__).parents[1] / "docs" / "solvers.md").read_text()
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids
    model = transformers.GPT2Model.from_pretrained(MODEL).eval()
    arrays = {}
    # The third block's projection is where GPT-2's largest activations arise.
    for name in ("h.2.mlp.c_proj", "h.6.mlp.c_fc"):

        def keep(layer, inputs, _, name=name):
            arrays[name], arrays[f"{name}.weight"] = inputs[0][0], layer.weight.detach()

        model.get_submodule(name).register_forward_hook(keep)
    with torch.no_grad():
        model(tokens[:, :1024])
    GPT2_LAYERS.parent.mkdir(exist_ok=True)
    np.savez(GPT2_LAYERS, **arrays)


if __name__ == "__main__":
    main()
