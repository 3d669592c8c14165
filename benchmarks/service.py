"""Durable requests a second beside an empty FastAPI endpoint, and the time that a restart takes.

python -m benchmarks.service [--db postgresql://...] [--folder DIR] [--seconds 3] [--streams 10000] [--stalls]
"""

import argparse
import asyncio
import itertools
import json
import os
import tempfile
import time
import timeit
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import uvloop

from benchmarks.client import converse, cpu_seconds, drive, request, server
from benchmarks.rules import yardstick
from benchmarks.timing import cpu, print_header, print_row

CLIENTS, EXPERTS, LIST, POOL_ROWS = 32, 10, 1000, 50_000
EMPTY = """
import socket, sys, fastapi, prometheus_client, uvicorn
app = fastapi.FastAPI()
@app.post("/streams/{name}/{kind}")
async def empty():
    return {}
@app.get("/metrics")
async def metrics():
    return fastapi.Response(prometheus_client.generate_latest())
listener = socket.create_server(("127.0.0.1", 0))
print(f":{listener.getsockname()[1]}", file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False)).run([listener])
"""
_VALUES = np.random.default_rng(0).normal(60_000, 1000, (LIST, EXPERTS + 1)).round(1).tolist()
_FORECASTS = [json.dumps({f"expert{k}": x for k, x in enumerate(row[1:])}) for row in _VALUES]
_SINGLES = {
    "forecasts": [f'{{"key":"@-{i:03}","forecasts":{given}}}' for i, given in enumerate(_FORECASTS)],
    "outcomes": [f'{{"key":"@-{i:03}","y":{row[0]}}}' for i, row in enumerate(_VALUES)],
}
_LISTS = {kind: f"[{','.join(items)}]" for kind, items in _SINGLES.items()}


def rounds(streams: list[str], size: int) -> Iterator[bytes]:
    """Forecasts and then their outcomes, for each stream in turn. The text is made once, to keep the client light."""
    client = uuid.uuid4().hex[:6]
    for turn, stream in enumerate(itertools.cycle(streams)):
        for kind, singles in _SINGLES.items():
            body = singles[turn % LIST] if size == 1 else _LISTS[kind]
            yield request("POST", f"/streams/{stream}/{kind}", body.replace("@", f"{client}-{turn:06}"))


def opening(name: str) -> list[bytes]:
    return [request("PUT", f"/streams/{name}", "{}"), *itertools.islice(rounds([name], 1), 2)]


class Load(NamedTuple):
    rate: float
    """Requests a second."""
    waits: list[float]
    cpu: float
    """The server's seconds for each request."""


def measure(port: int, streams: list[str], size: int, seconds: float) -> Load:
    clients = [rounds(streams[i::CLIENTS] or streams, size) for i in range(CLIENTS)]
    spent, started = cpu_seconds(port), time.perf_counter()
    waits, _ = drive(port, clients, seconds)
    rate = len(waits) / (time.perf_counter() - started)
    return Load(rate, waits, (cpu_seconds(port) - spent) / len(waits))


def throughput(port: int, empty: int, names: list[str], seconds: float) -> None:
    work, count = yardstick(EXPERTS)
    print_header("Rounds a request", "Streams", "Rounds/s", "Beside", "p50, ms", "p99, ms", "CPU µs a round")
    for size, streams in itertools.product([1, LIST], [names[:1], names]):
        load = measure(port, streams, size, seconds)
        rate = load.rate * size / 2
        if size == 1:
            ratio = f"{load.rate / measure(empty, streams, 1, seconds).rate:.2f} of an empty endpoint"
        else:
            ratio = f"{rate * min(cpu(work) for _ in range(5)) / count:.2f} of river's `EWARegressor`"
        waits = (f"{wait:.3g}" for wait in 1000 * np.percentile(load.waits, [50, 99]))
        print_row(f"{size:,}", f"{len(streams):,}", f"{rate:,.0f}", ratio, *waits, f"{2e6 * load.cpu / size:.3g}")


def beside_a_pool(port: int, label: str, slow: list[bytes], stream: str) -> None:
    """How long /healthz and another stream's posts wait while these requests are served."""

    async def together() -> None:
        work = asyncio.create_task(converse(port, slow, np.inf, []))
        others = itertools.repeat(request("GET", "/healthz")), rounds([stream], 1)
        until_done = (itertools.takewhile(lambda _: not work.done(), requests) for requests in others)
        paired = zip(until_done, waits.values(), strict=True)
        await asyncio.gather(work, *(converse(port, requests, np.inf, own, 0.02) for requests, own in paired))

    waits: dict[str, list[float]] = {"/healthz": [], "posts": []}
    started = time.perf_counter()
    uvloop.run(together())
    print(f"{label} takes {time.perf_counter() - started:.1f} s. Meanwhile:")
    for name, own in waits.items():
        p50, p99, most = 1000 * np.percentile(own, [50, 99, 100])
        print(f"  {len(own):,} {name}: p50 {p50:.0f} ms, p99 {p99:.0f} ms, at most {most:.0f} ms", flush=True)


def stalls(serve: tuple[str, ...], folder: str) -> None:
    pool, other, hours = uuid.uuid4().hex, uuid.uuid4().hex, np.arange(POOL_ROWS)
    y = 100 + 10 * np.sin(hours * np.pi / 12) + np.random.default_rng(0).normal(size=POOL_ROWS)
    rows = [
        {"time": str(time), "y": value} for time, value in zip(hours.astype("M8[h]").astype("M8[m]"), y, strict=True)
    ]
    lists = [json.dumps(rows[start : start + 10_000]) for start in range(0, POOL_ROWS, 10_000)]
    os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
    with server(*serve) as port:
        drive(port, [[*opening(other), request("PUT", f"/streams/{pool}", '{"target": "y", "horizon": 24}')]])
        posts = [request("POST", f"/streams/{pool}/observations", body) for body in lists]
        beside_a_pool(port, f"Learning {POOL_ROWS:,} rows", posts, other)
    os.environ["XDG_CACHE_HOME"] = f"{folder}/another cache"
    with server(*serve) as port:
        beside_a_pool(port, "Learning them again without a cache", [request("GET", f"/streams/{pool}")], other)


def flush_seconds(folder: str) -> float:
    def flush() -> None:
        file.write(bytes(4096))
        os.fsync(file.fileno())

    with Path(folder, "probe").open("wb", buffering=0) as file:
        return float(np.median(timeit.repeat(flush, number=1, repeat=100)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", help="the URL of a scratch PostgreSQL database; by default, SQLite")
    parser.add_argument("--folder", help="where the SQLite file goes")
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--streams", type=int, default=10_000)
    parser.add_argument("--stalls", action="store_true", help="measure only how long others wait while a pool learns")
    options = parser.parse_args()
    names = [f"{uuid.uuid4().hex[:8]}-{i}" for i in range(options.streams)]
    with tempfile.TemporaryDirectory(dir=options.folder) as folder, server("-c", EMPTY) as empty:
        serve = "-m", "aggregator", "serve", "--port", "0", "--db", options.db or f"{folder}/db"
        if options.stalls:
            stalls(serve, folder)
            return
        print(f"A flush to this disk takes {1000 * flush_seconds(folder):.2f} ms. A round is two requests.\n")
        with server(*serve) as port:
            drive(port, [itertools.chain.from_iterable(map(opening, names[i::CLIENTS])) for i in range(CLIENTS)])
            throughput(port, empty, names, options.seconds)
        started = time.perf_counter()
        with server(*serve) as port:
            print(f"\nAfter kill -9 it listens in {time.perf_counter() - started:.1f} s.")
            for name in names[-1], names[-2], names[0]:
                (wait,), summary = drive(port, [[request("GET", f"/streams/{name}")]])
                print(f"  a stream of {json.loads(summary)['rounds']:,} rounds first answers in {1000 * wait:.0f} ms")


if __name__ == "__main__":
    main()
