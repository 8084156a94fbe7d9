"""`prefixd run -- COMMAND`: a proxy that lives as long as one command."""

import argparse
import asyncio
import logging
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, redirect_stderr
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from proxy import logs
from proxy.cli.cloud_clients import CLOUD_CLIENTS, FOUNDRY_RESOURCE, CloudClient, LeftAlone
from proxy.cli.options import add_settings, settings_from
from proxy.cli.terminal import fail, say
from proxy.settings import Settings
from proxy.settings.load import SettingsError
from proxy.settings.upstreams import VENDOR_DIALECTS, UpstreamEntry

if TYPE_CHECKING:
    from proxy.app import App
    from proxy.journal.totals import Totals

HOST = "127.0.0.1"
NOT_RUNNABLE, NOT_FOUND = 126, 127  # as a shell reports them
# For each vendor: the variables that clients read, and the path that they expect there.
_VENDORS = {
    "openai": (("OPENAI_BASE_URL", "OPENAI_API_BASE"), "/v1"),
    "anthropic": (("ANTHROPIC_BASE_URL",), ""),
}
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_PASSED_ON = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", *_FROM_KEYBOARD)


def register(commands: Any) -> None:
    summary = "Run a command with a proxy of its own, and print what that saved."
    parser = commands.add_parser(
        "run", help=summary, description=summary, usage="%(prog)s [options] -- COMMAND [ARGUMENT ...]"
    )
    parser.add_argument("argv", nargs="+", metavar="COMMAND", help="The command and its arguments.")
    add_settings(parser)
    parser.set_defaults(run=run)


async def run(args: argparse.Namespace) -> int:
    settings, clients = _with_clouds_in_use(_with_inherited_upstreams(settings_from(args)))
    settings = settings.model_copy(update={"host": HOST})
    program = args.argv[0]
    if not shutil.which(program) and not os.path.dirname(program):
        return fail(f"cannot run {program!r}: command not found", NOT_FOUND)
    from proxy.app import create_app
    from proxy.journal import views

    with _log_to_file(settings):
        app = create_app(settings)
        async with _serving(app) as origin:
            try:
                status = await _supervise(args.argv, _environment(origin, clients))
            except OSError as error:
                status = NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE
                return fail(f"cannot run {program!r}: {error.strerror}", status)
        say(_summary(app.services.journal.totals) + _name_unpriced(app.services.unpriced.names))
        if rows := [*map(views.opportunity, app.services.journal.ranking.entries())]:
            say("\n".join(["what could still be saved:", *views.list_opportunities(rows)]))
    return status


def _with_inherited_upstreams(settings: Settings) -> Settings:
    """Where the command would have gone without us is where we forward, unless a setting says otherwise."""
    entries = list(settings.upstreams)
    for vendor, dialects in VENDOR_DIALECTS.items():
        variable = next((name for name in _VENDORS[vendor][0] if os.environ.get(name, "").strip()), None)
        named = f"{vendor}_url" in settings.model_fields_set or any(one.name == vendor for one in entries)
        if variable is None or named or settings.upstream:
            continue
        # No kind and no key: the address may not be the vendor's own.
        entries.append(_make_entry(variable, name=vendor, url=os.environ[variable], dialects=dialects))
    return settings.model_copy(update={"upstreams": entries})


def _with_clouds_in_use(settings: Settings) -> tuple[Settings, list[CloudClient]]:
    """The same for the clouds that the environment or a setting shows, with the clients to redirect."""
    from proxy.upstream.routing import Routes

    configured = Routes(settings, time.time).upstreams.values()
    entries, clients = list(settings.upstreams), []
    for client in CLOUD_CLIENTS:
        of_cloud = (each.entry for each in configured if each.cloud == client.cloud)
        own = next((entry for entry in of_cloud if client.dialects[0] in entry.dialects), None)
        if not (client.is_in_use(os.environ) or getattr(settings, f"{client.cloud}_url")):
            continue
        try:
            if not (own and own.key):
                client.check_signing(os.environ)
            if not own:
                url, origin = client.find_url(os.environ)
                entry = {"name": client.name, "url": url, "kind": client.cloud, "dialects": client.dialects}
                entries.append(_make_entry(origin, **entry))
            clients.append(client)
        except LeftAlone as reason:
            say(f"calls to {client.name} will not go through prefixd: {reason}.")
    return settings.model_copy(update={"upstreams": entries}), clients


def _make_entry(variable: str, **fields: Any) -> UpstreamEntry:
    try:
        return UpstreamEntry(**fields)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise SettingsError(f"{variable} (in the environment): {problem}") from None


def _environment(origin: str, clients: list[CloudClient]) -> dict[str, str]:
    environment = dict(os.environ)
    for variables, path in (*_VENDORS.values(), *((client.variables, client.path) for client in clients)):
        environment |= dict.fromkeys(variables, origin + path)
    if any(FOUNDRY_RESOURCE in client.signs for client in clients):
        environment.pop(FOUNDRY_RESOURCE, None)
    if {"http_proxy", "https_proxy", "all_proxy"} & {name.lower() for name in environment}:
        exempt = environment.get("no_proxy") or environment.get("NO_PROXY")
        if exempt != "*":
            environment["no_proxy"] = environment["NO_PROXY"] = f"{exempt},{HOST}" if exempt else HOST
    return environment


@contextmanager
def _log_to_file(settings: Settings) -> Iterator[None]:
    """The terminal is the command's. The file is kept only if something was logged."""
    descriptor, path = tempfile.mkstemp(prefix="prefixd-run-", suffix=".log")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            with redirect_stderr(file):
                logs.configure(settings.log_level if "log_level" in settings.model_fields_set else "warning")
            logs.unpriced_log.disabled = "log_level" not in settings.model_fields_set  # the summary says it
            logging.captureWarnings(True)
            yield
    finally:
        logging.disable()
        if os.path.getsize(path):
            say(f"the proxy's log is in {path}")
        else:
            os.unlink(path)


@asynccontextmanager
async def _serving(app: "App") -> AsyncIterator[str]:
    import uvicorn

    from proxy.http_protocol import SERVER_OPTIONS

    listener = socket.create_server((HOST, 0))
    config = uvicorn.Config(
        app,
        timeout_keep_alive=3600,  # the command closes first, so it never reuses a dead connection
        timeout_graceful_shutdown=2,
        **SERVER_OPTIONS,
    )
    server = uvicorn.Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    while not server.started:
        if serving.done():
            raise SettingsError("the proxy did not start")
        await asyncio.sleep(0.01)
    try:
        yield f"http://{HOST}:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        await serving


async def _supervise(argv: list[str], environment: dict[str, str]) -> int:
    at_terminal, loop = any(map(os.isatty, (0, 1, 2))), asyncio.get_running_loop()

    def pass_on(number: int, _: object) -> None:
        # A terminal signals the command too, and many take a second Ctrl-C as an order to quit.
        if not (at_terminal and signal.Signals(number).name in _FROM_KEYBOARD):
            # Through the loop, for the signal may come while the command is being started.
            loop.call_soon_threadsafe(lambda: child.send_signal(number))

    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    before = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        # Descriptors that the shell opened for the command, as with `<(...)`, must reach it. Ours never do.
        child = subprocess.Popen(argv, env=environment, close_fds=False)
        status = await asyncio.to_thread(child.wait)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status


def _summary(totals: "Totals") -> str:
    from proxy.journal.wording import dollars

    figures = totals.figures()
    if not totals.calls:
        return "no model request came through. Does the command read OPENAI_BASE_URL or ANTHROPIC_BASE_URL?"
    line = f"{totals.calls:,} call{'s' * (totals.calls > 1)}"
    if totals.failed:
        line += f" ({totals.failed:,} failed)"
    if figures["hit_rate"] is None:
        return f"{line}."
    line += f", {figures['hit_rate']:.0%} of input read from cache"
    if (share := figures["estimated_savings_share"]) is None:
        return f"{line}. No price is known, so savings are not estimated."
    saved = figures["estimated_savings"]
    verdict = "saved" if saved >= 0 else "more"
    notes = f" Calls without a price: {totals.unpriced:,}." if totals.unpriced else ""
    if pauses := figures["estimated_pause_savings"]:
        notes = f" Cover for pauses {'saved' if pauses > 0 else 'cost'} {dollars(abs(pauses))}.{notes}"
    return (
        f"{line}, {dollars(figures['cost'])} spent. "
        f"Against going direct, an estimated {dollars(abs(saved))} {verdict} ({abs(share):.0%}).{notes}"
    )


def _name_unpriced(models: set[str]) -> str:
    return f" Unpriced: {', '.join(sorted(models))}; set `rates` in `profiles`." if models else ""
