"""Three reported failures, in plain PyTorch. Run it with python, and then with `samebits run`."""

import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)

z = torch.rand(500, device=device) + 0.01
print("x / x is not 1:", sum(int(x / x.item() != 1) for x in z.split(1)))

a = torch.randn(11_111_111 if device == "cuda" else 50_000, 20, device=device)
b = torch.randn(20, 2, device=device)
whole = a @ b
print("changed with the batch:", sum(int((whole[-n:] != a[-n:] @ b).sum()) for n in (1, 1000)))

weights = torch.rand(2**22, device=device) * (torch.rand(2**22, device=device) < 0.5)
sums = weights.cumsum(0)
by_sums = torch.searchsorted(sums, torch.rand(10**6, device=device) * sums[-1]).clamp(max=2**22 - 1)
drawn = torch.cat([by_sums, torch.multinomial(weights, 10**6, True)])
print("draws of a zero weight:", int((weights[drawn] == 0).sum()))
