"""The prior-fitted network in torch, and its training. `experts.models.pfn` computes the same in numpy."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from experts.features.days import CONTRASTS, FEATURES

WIDE, NARROW, BATCH = 256, 128, 2048
HEAD_SCALE = 16
"""There are many coefficients, so each learns slowly."""
MEAN_LIMIT = 8.0
"""The mean is learned under square loss up to so many usual errors."""


class Network(nn.Module):
    """It gives each contrast a coefficient, and adds a constant: once for the median, and once for the mean."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(FEATURES, WIDE), nn.Linear(WIDE, NARROW)
        self.third, self.heads = nn.Linear(NARROW, NARROW), nn.Linear(NARROW, 2 * (CONTRASTS + 1))
        nn.init.zeros_(self.heads.weight)
        nn.init.zeros_(self.heads.bias)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            hidden = self.second(self.first(x * (1 + x.abs()).rsqrt()).relu()).relu()
            heads = self.heads(hidden + self.third(hidden).relu())
        heads = heads.float().view(len(x), 2, CONTRASTS + 1) / HEAD_SCALE
        return (heads[..., 1:] * x[:, None, :CONTRASTS]).sum(-1) + heads[..., 0]


def errors(scores: Tensor, rest: Tensor) -> Tensor:
    """In the usual errors of their series."""
    size, bend, guess, scale, outcome, usual = rest[..., None].unbind(1)
    root = guess + scale * scores
    return (size * root * (root.abs() + 2 * bend.sqrt()) - outcome) / usual


def train(network: Network, x: Tensor, rest: Tensor, steps: int) -> Iterator[float]:
    """Yields each step's mean absolute error."""
    matrices = [network.first.weight, network.second.weight, network.third.weight]
    others = [network.first.bias, network.second.bias, network.third.bias, *network.heads.parameters()]
    optimisers = torch.optim.Muon(matrices, 0.01, weight_decay=0.03), torch.optim.AdamW(others, 0.002, fused=True)
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min(step / 100 + 0.01, 1 - step / steps))
        for optimiser in optimisers
    ]
    for _ in range(steps):
        rows = torch.randint(len(x), (BATCH,))
        of_median, of_mean = errors(network(x.index_select(0, rows).float()), rest[rows]).unbind(1)
        absolute = of_median.abs().mean()
        squared = nn.functional.huber_loss(of_mean, torch.zeros(BATCH), delta=MEAN_LIMIT)
        network.zero_grad()
        (absolute + squared / 8).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
        yield absolute.item()


def save(network: Network, path: Path) -> None:
    layers = {
        name: torch.cat([layer.weight.T, layer.bias[None]]).detach().numpy() for name, layer in network.named_children()
    }
    layers["median"], layers["mean"] = np.hsplit(layers.pop("heads") / HEAD_SCALE, 2)
    np.savez_compressed(path, **{name: np.ascontiguousarray(layer, np.float16) for name, layer in layers.items()})
