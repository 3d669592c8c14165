"""Every speed benchmark in turn: `python -m benchmarks [--data DIR]`. See docs/benchmarks.md."""

import argparse
import importlib.util
import subprocess
import sys
import time

SCALING = [["scaling", what] for what in ("rows", "jobs", "memory", "state")]
RUNS = [["rules"], ["interfaces"], ["commands"], ["reading"], ["report"], *SCALING, ["service"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="the folder of public series, on which the pool and the callback are timed")
    runs, failed = RUNS.copy(), []
    if data := parser.parse_args().data:
        runs.append(["forecasting", "--data", data])
    if importlib.util.find_spec("nevergrad"):
        runs.append(["portfolio_peers", "--budget", "1000", "--repeats", "1"])
    for name, *arguments in runs:
        title, started = " ".join([name, *arguments]), time.perf_counter()
        print(f"\n## {title}\n", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments]).returncode:
            failed.append(title)
        print(f"\nThat took {time.perf_counter() - started:.0f} s.", flush=True)
    if failed:
        sys.exit(f"these failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
