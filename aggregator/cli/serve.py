"""`aggregator serve`: the HTTP service and its dashboard."""

import contextlib
import gc
import logging
import signal
import socket
import sys
from typing import Annotated

import typer

from aggregator.errors import InputError

SWITCH_SECONDS = 0.0003
"""A request waits this long for the interpreter at each of its steps, while a pool learns in another thread."""


def serve(
    db: Annotated[
        str, typer.Option(metavar="FILE|URL", envvar="AGGREGATOR_DB", help="An SQLite file, or postgresql://...")
    ] = "aggregator.db",
    host: Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="With 0, any free port.")] = 8000,
    token: Annotated[
        str | None, typer.Option(envvar="AGGREGATOR_TOKEN", help="A secret that every request must bring.")
    ] = None,
) -> None:
    """Serve streams of forecasts over HTTP, durably, with a live dashboard."""
    try:
        import uvicorn

        from aggregator.cli import compiling
        from aggregator.service.apart import compile_for
        from aggregator.service.app import application
        from aggregator.service.committer import Committer
        from aggregator.service.database import connect
        from aggregator.service.gate import is_loopback
        from aggregator.settings import PostedSettings
    except ModuleNotFoundError as missing:
        raise InputError(f'serve needs {missing.name}: run pip install ".[serve]" in a clone') from None
    if not (token or is_loopback(host)):
        raise InputError(
            f"others could reach the service on {host!r}: set a secret in AGGREGATOR_TOKEN or --token, "
            "or leave out --host"
        )
    with _listen(host, port) as listener:
        committer = Committer(connect(db))
        with compiling.shown("compiling for this machine, once"):
            compile_for(PostedSettings())  # so that the first request does not wait for the default rule
        config = uvicorn.Config(
            application(committer, token),
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=30,
        )
        # Lists in flight are many small objects, and the collector would spend a third of the time looking at them.
        gc.freeze()
        gc.set_threshold(200_000)
        sys.setswitchinterval(SWITCH_SECONDS)
        logging.basicConfig(format="%(asctime)s %(message)s")
        address = f"[{host}]" if ":" in host else host
        print(f"serving at http://{address}:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
        # Once it has finished the requests in hand, uvicorn raises the signal that stopped it again.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
        committer.close()


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}; choose another --port") from None
