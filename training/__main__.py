"""Simulate series, train the prior-fitted network on them, and write its weights. It needs torch."""

import argparse
import itertools
from pathlib import Path

import torch

from experts.models.pfn import WEIGHTS
from training.examples import examples
from training.network import Network, save, train

REPORT_STEPS = 2000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=80_000, help="each thousand takes 80 MB")
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    network, (x, rest) = Network(), map(torch.from_numpy, examples(arguments.series, seed=0))
    errors = train(network, x, rest, arguments.steps)
    while latest := list(itertools.islice(errors, REPORT_STEPS)):
        print(f"error {sum(latest) / len(latest):.4f} of the first guess's", flush=True)
    save(network, arguments.out)


if __name__ == "__main__":
    main()
