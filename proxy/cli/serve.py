"""`prefixd serve`: run the proxy."""

import argparse
import asyncio
import gc
import logging
import math
import os
import signal
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING

from proxy import logs
from proxy.cli.options import add_settings, settings_from
from proxy.settings import Settings
from proxy.settings.server import is_loopback

if TYPE_CHECKING:
    from proxy.app import App

log = logging.getLogger(__name__)

_SWITCH_SECONDS = 0.0005  # how long a thread that reads a large history keeps the event loop waiting
_KEEP_ALIVE_SECONDS = 125  # longer than clients and load balancers keep theirs, so that they close first


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "serve",
        help="Run the proxy.",
        usage="%(prog)s [options]",
        description="Run the proxy. Each option is also a PREFIXD_* variable and a TOML key.",
    )
    add_settings(parser, listed=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    settings = settings_from(args)
    if settings.record:
        _check_record(settings.record)
    logs.configure(settings.log_level)
    _allow_many_sockets()
    _announce(settings)
    _announce_traces()
    if settings.workers == 1:
        _serve(settings)
        return
    with tempfile.TemporaryDirectory(prefix="prefixd-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder  # each worker reads it as it imports the library
        _serve(settings)


def worker_app(settings: Settings) -> "App":
    """Called in each worker, once uvicorn has set its signal handlers."""
    from proxy.tracing.environment import NoTraces, load_propagators, open_tracer
    from proxy.tracing.spans import NO_TRACER

    load_propagators()
    from proxy.app import create_app

    logs.configure(settings.log_level)
    tracer = NO_TRACER
    with suppress(NoTraces):  # it has been announced
        tracer = open_tracer()
    app = create_app(settings, tracer=tracer)
    stop_server = signal.getsignal(signal.SIGTERM)

    def drain(number: int, frame: FrameType | None) -> None:
        app.services.ready = False
        if callable(stop_server):
            stop_server(number, frame)

    signal.signal(signal.SIGTERM, drain)
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # imported code lives for ever, and scanning it again would pause every stream
    return app


def _serve(settings: Settings) -> None:
    import uvicorn

    from proxy.http_protocol import SERVER_OPTIONS
    from proxy.supervisor import HUNG_SECONDS, Supervisor

    # uvicorn raises SIGTERM again after draining. A drain that went well is no failure.
    signal.signal(signal.SIGTERM, lambda *_: None)
    config = uvicorn.Config(
        partial(worker_app, settings),
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_lame_duck=math.ceil(settings.drain_delay),
        timeout_graceful_shutdown=math.ceil(settings.drain_seconds),
        timeout_worker_healthcheck=HUNG_SECONDS,
        **SERVER_OPTIONS,
    )
    # `uvicorn.run` would want an import string for several workers, and that cannot carry the settings.
    with suppress(KeyboardInterrupt):
        if settings.workers > 1:
            Supervisor(config, [config.bind_socket()]).run()
        else:
            uvicorn.Server(config).run()


def _announce(settings: Settings) -> None:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    origin = f"http://{host}:{settings.port}"
    log.info("starting in %s mode: base URL %s/v1, dashboard %s/prefixd/", settings.mode, origin, origin)
    if not is_loopback(settings.host) and not (settings.admin_token or settings.read_token):
        log.warning("off loopback, the admin API and the dashboard stay closed until `admin_token` is set")


def _announce_traces() -> None:
    """Said here, once, and not by each worker."""
    from proxy.tracing.environment import NoTraces, find_missing_propagators, open_tracer
    from proxy.tracing.spans import NO_TRACER

    try:
        if (tracer := open_tracer()) is NO_TRACER:
            return
    except NoTraces as error:
        log.warning("no traces are exported: %s", error)
        return
    asyncio.run(tracer.close())
    log.info("exporting OpenTelemetry traces")
    if missing := find_missing_propagators():
        log.warning("OTEL_PROPAGATORS names %s, for which no package is installed", ", ".join(missing))


def _check_record(file: str) -> None:
    """Said here, once, and not by each worker as it dies."""
    from proxy.relay.recorder import open_private

    os.close(open_private(Path(file).expanduser()))


def _allow_many_sockets() -> None:
    """A stream takes two sockets, and the usual soft limit is 1,024 or less."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = 10_240 if hard == resource.RLIM_INFINITY else hard
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
