"""What the oracles and the report cost on large logs: `python -m benchmarks.report`."""

import numpy as np

from aggregator.api.play import play_through
from aggregator.core.mixer import Mixer
from aggregator.evaluate.oracles import oracles
from aggregator.losses import as_loss
from aggregator.report import Trace, page
from benchmarks.timing import cpu, print_header, print_row


def main() -> None:
    rng = np.random.default_rng(0)
    print_header("Rounds", "Experts", "Oracles, square loss", "Absolute loss", "Collecting the figures", "Page")
    for rounds, experts in (17_472, 10), (1_000_000, 10), (20_000, 200):
        y, names = rng.normal(100, 10, rounds), [f"model {k}" for k in range(experts)]
        X = y[:, None] + rng.normal(size=(rounds, experts)) * np.linspace(1, 5, experts)
        seconds = [cpu(oracles, X, y, names, as_loss(loss)) for loss in ("square", "absolute")]
        mixer = Mixer("mlpol", levels=(80, 95))
        trace = Trace(mixer)
        seconds.append(sum(cpu(trace.add, scored) for _, scored in play_through(mixer, names, X, y)))
        megabytes = len(page(trace, mixer.summary())) / 1e6
        print_row(f"{rounds:,}", experts, *(f"{spent:.2f} s" for spent in seconds), f"{megabytes:.1f} MB")


if __name__ == "__main__":
    main()
