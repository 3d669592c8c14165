"""A light HTTP client, and servers on this machine for it to talk to."""

import asyncio
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import uvloop


def request(method: str, path: str, body: str = "") -> bytes:
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()


async def converse(
    port: int, requests: Iterable[bytes], deadline: float, waits: list[float], pause: float = 0
) -> bytes:
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**22)
    writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    body = b""
    for message in requests:
        if (started := time.perf_counter()) > deadline:
            break
        writer.write(message)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0] or 0))
        if not head.startswith(b"HTTP/1.1 20"):
            raise RuntimeError(body.decode())
        waits.append(time.perf_counter() - started)
        if pause:
            await asyncio.sleep(pause)
    writer.close()
    return body


def drive(port: int, clients: Iterable[Iterable[bytes]], seconds: float = 300) -> tuple[list[float], bytes]:
    """Each client sends its requests one after another. Returns the waits, and the first client's last answer."""
    waits: list[float] = []

    async def together() -> list[bytes]:
        deadline = time.perf_counter() + seconds
        async with asyncio.timeout(seconds + 120):
            return await asyncio.gather(*(converse(port, requests, deadline, waits) for requests in clients))

    return waits, uvloop.run(together())[0]


def cpu_seconds(port: int) -> float:
    _, metrics = drive(port, [[request("GET", "/metrics?streams=0")]])
    found = re.search(rb"^process_cpu_seconds_total (.*)", metrics, re.M)
    return float(found[1]) if found else np.nan


@contextmanager
def server(*arguments: str) -> Iterator[int]:
    """Run Python with these arguments. Gives the port that it names on stderr."""
    with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            yield next(int(found[1]) for line in process.stderr if (found := re.search(r":(\d+)$", line)))
        finally:
            process.kill()
