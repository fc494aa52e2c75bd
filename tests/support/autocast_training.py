"""An ordinary script that trains a small transformer under bfloat16 autocast, on a given device."""

import hashlib
import sys

import torch
from torch import nn


def train(device):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.1, activation="gelu", batch_first=True)
    embedding, head = nn.Embedding(50, 32), nn.Linear(32, 50)
    model = nn.Sequential(embedding, nn.TransformerEncoder(layer, 2), nn.RMSNorm(32), head).to(
        device
    )
    head.weight = embedding.weight
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    losses = []
    for tokens in torch.randint(50, (12, 4, 16), device=device):
        with torch.autocast(device, torch.bfloat16):
            loss = nn.functional.cross_entropy(
                model(tokens).flatten(0, 1), (tokens.flatten() + 1) % 50
            )
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    weights = torch.cat([x.detach().flatten() for x in model.parameters()]).cpu()
    print(losses[0], losses[-1], hashlib.sha256(weights.numpy().tobytes()).hexdigest())


if __name__ == "__main__":
    train(sys.argv[1])
