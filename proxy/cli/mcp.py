"""`prefixd mcp`: let a model search and read what compaction took out of its prompt."""

import argparse
import os
from importlib.util import find_spec
from typing import Any

from pydantic import TypeAdapter, ValidationError

from proxy.cli.options import add_settings, settings_from
from proxy.cli.terminal import fail
from proxy.settings.upstreams import Url


def register(commands: Any) -> None:
    summary = "Serve a model the tools to search and read its own compacted history, by MCP on stdio."
    description = f"{summary} It reads one tenant's checkpoints: that of --key-env, or else of --tenant."
    parser = commands.add_parser("mcp", help=summary, description=description)
    parser.add_argument(
        "--key-env", metavar="NAME", help="The variable that holds the key which the client sends to prefixd."
    )
    parser.add_argument(
        "--url", type=_url, help="Ask the proxy at this address, and not the store. Needs --tenant."
    )
    add_settings(parser)
    parser.set_defaults(run=run)


async def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    if not find_spec("mcp"):
        return fail("this command needs the `mcp` extra. In prefixd's folder: pip install '.[mcp]'", 2)
    key = os.environ.get(args.key_env or "", "").strip()
    if args.key_env and not key:  # the name is not repeated, since it may be the key itself
        return fail("the variable that --key-env names is not set. Does the client pass it on?", 2)
    from proxy.checkpoints.mcp_server import create_server
    from proxy.checkpoints.readers import ProxyReader, StoreReader
    from proxy.http_client import HttpClient
    from proxy.store import open_store

    if not args.url:
        store = open_store(settings)
        try:
            await create_server(StoreReader(settings, store, key)).run_stdio_async()
        finally:
            await store.close()
    elif settings.tenant:
        async with HttpClient() as http:
            await create_server(ProxyReader(http, args.url, settings.tenant, key)).run_stdio_async()
    else:
        return fail("with --url, name the tenant with --tenant", 2)
    return 0


def _url(text: str) -> str:
    try:
        return TypeAdapter[str](Url).validate_python(text)
    except ValidationError as error:
        raise argparse.ArgumentTypeError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
