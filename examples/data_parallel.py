"""Data-parallel training whose weights have the same bits on 1, 2, 4 or any number of ranks.

    torchrun --nproc-per-node 4 examples/data_parallel.py

Add --plain to sum the gradients in the usual way, and the fingerprint changes with that number.
"""

import argparse
import os

import torch
import torch.distributed as dist

import samebits as sb

# These belong to the experiment, like the learning rate. They must not follow the number of ranks.
MICRO_BATCHES, ROWS = 8, 16


def micro_batch(step, index, device):
    """Its data depends on its place in the run, and not on the rank that gets it."""
    generator = torch.Generator().manual_seed(step * MICRO_BATCHES + index)
    x = torch.randn(ROWS, 8, generator=generator).to(device)
    return x, (x[:, :4] * x[:, 4:]).sum(1, keepdim=True)


def train(group, device, steps, plain=False):
    with sb.reproducible():
        torch.manual_seed(0)
        layers = torch.nn.Linear(8, 32), torch.nn.GELU(), torch.nn.Linear(32, 1)
        model = torch.nn.Sequential(*layers).to(device)
        weights = list(model.parameters())
        sizes = [weight.numel() for weight in weights]
        optimizer = torch.optim.Adam(weights, lr=0.02)
        own = range(group.rank(), MICRO_BATCHES, group.size())
        for step in range(steps):
            # One row a micro-batch: adding them here would round, in groups that follow the ranks.
            gradients = torch.empty(len(own), sum(sizes), device=device)
            losses = torch.empty(len(own), device=device)
            for row, index in enumerate(own):
                x, y = micro_batch(step, index, device)
                loss = torch.nn.functional.mse_loss(model(x), y)
                gradients[row] = torch.cat([g.ravel() for g in torch.autograd.grad(loss, weights)])
                losses[row] = loss.detach()
            if plain:
                gradient = sb.distributed.all_reduce(gradients.sum(0), group=group) / MICRO_BATCHES
            else:
                gradient = sb.distributed.mean(gradients, axis=0, group=group)
            for weight, part in zip(weights, gradient.split(sizes), strict=True):
                weight.grad = part.view_as(weight)
            optimizer.step()
        return model, float(sb.distributed.mean(losses, group=group))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--plain", action="store_true", help="add on each rank, then all-reduce")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    if "LOCAL_RANK" not in os.environ:
        parser.error("start it with torchrun, as in: torchrun --nproc-per-node 2 " + __file__)

    gpus = torch.cuda.device_count()
    device = torch.device(f"cuda:{int(os.environ['LOCAL_RANK']) % gpus}" if gpus else "cpu")
    if gpus:
        torch.cuda.set_device(device)
    # NCCL needs a GPU for each rank.
    dist.init_process_group("nccl" if gpus >= int(os.environ["LOCAL_WORLD_SIZE"]) else "gloo")
    model, loss = train(dist.group.WORLD, device, options.steps, options.plain)
    if dist.get_rank() == 0:
        print(f"{dist.get_world_size()} x {device.type} by {dist.get_backend()}: loss {loss:.6f},")
        print(f"weights {sb.fingerprint(model.state_dict())}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
