"""Ordinary PyTorch models with random weights, which know nothing of samebits."""

import torch
import transformers
from torch import nn


def resnet50():
    config = transformers.ResNetConfig(num_labels=1000)
    return transformers.ResNetForImageClassification(config)


def vit_b16(layers):
    config = transformers.ViTConfig(num_labels=1000, num_hidden_layers=layers)
    return transformers.ViTForImageClassification(config)


def llama_1b(layers, words):
    config = transformers.LlamaConfig(
        vocab_size=words,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=8,
        tie_word_embeddings=True,
    )
    return transformers.LlamaForCausalLM(config).bfloat16()


def perceptron(width=256, depth=4):
    hidden = (part for _ in range(depth) for part in (nn.Linear(width, width), nn.ReLU()))
    return nn.Sequential(*hidden, nn.Linear(width, 10))


class GraphNetwork(nn.Module):
    """Kipf and Welling's graph convolutions, passing messages as PyTorch Geometric does."""

    def __init__(self, nodes, edges, width=256, depth=3):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        source, target = torch.randint(nodes, (2, edges))
        gain = torch.bincount(target, minlength=nodes).clamp_min(1).float().rsqrt()
        self.source, self.target = nn.Buffer(source), nn.Buffer(target)
        self.weight = nn.Buffer((gain[source] * gain[target])[:, None])

    def forward(self, x):
        for layer in self.layers:
            messages = self.weight * layer(x).index_select(0, self.source)
            bins = self.target[:, None].expand_as(messages)
            x = torch.zeros_like(x).scatter_add_(0, bins, messages).relu()
        return x
