"""`prefixd memories`: create, read, search, merge, delete, export and import, straight in the store."""

import argparse
import json
import sys
import time
from pathlib import Path
from typing import Any, get_args

from planners.memory.model import Fact, MemoryType, Status
from proxy.cli.options import add_verbs, settings_from
from proxy.cli.terminal import fail
from proxy.memory import transfer
from proxy.memory.browsing import list_newest, search, view
from proxy.memory.repository import MemoryNotFound, Repository
from proxy.store import open_store
from proxy.store.base import Conflict, StoreError

_ID_HELP = "A memory's id."


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    verb = add_verbs(commands, "memories", "Manage durable memories.", run)
    add = verb(_add, "Create a memory, and print its id.", title="Its subject.", body="The fact.")
    add.add_argument("--project", help="Without it, the memory is global to the tenant.")
    add.add_argument("--type", choices=get_args(MemoryType), default="project")
    add.add_argument("--tag", action="append", default=[])
    add.add_argument("--supersedes", action="append", metavar="ID", help="A memory that this one replaces.")
    listing = verb(_list, "List memories, newest first.")
    listing.add_argument("--status", choices=get_args(Status))
    for parser in (listing, verb(_search, "Search the active memories.", query="Words to look for.")):
        parser.add_argument("--project")
        parser.add_argument("--limit", type=_positive, default=50, metavar="N")
        parser.add_argument("--json", action="store_true", help="Print whole memories.")
    verb(_show, "Print a memory as JSON.", id=_ID_HELP)
    verb(_merge, "Append a section to a memory.", id=_ID_HELP, text="What to add.")
    verb(_delete, "Delete a memory for good.", id=_ID_HELP)
    verb(_export, "Print a tenant's memories as JSON.").add_argument("--project")
    verb(_import, "Add the memories of an export.", file="`-` is standard input.")


async def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    store = open_store(settings)
    try:
        if not settings.tenant and args.action not in (_list, _search):
            raise ValueError("Name the tenant with --tenant.")
        await args.action(Repository(store), settings.tenant, args)
    except BrokenPipeError:  # `main` knows what to do
        raise
    except (MemoryNotFound, Conflict, ValueError, StoreError, OSError) as error:
        return fail(str(error))
    finally:
        await store.close()
    return 0


async def _add(repository: Repository, tenant: str, args: argparse.Namespace) -> None:
    fact = Fact(title=args.title, body=args.body, type=args.type, tags=tuple(args.tag))
    entry = await repository.add(tenant, fact, args.supersedes, project=args.project, source="cli")
    print(entry.id)


async def _list(repository: Repository, tenant: str | None, args: argparse.Namespace) -> None:
    _print_all(await list_newest(repository, tenant, args.project, args.status, None, args.limit), args.json)


async def _search(repository: Repository, tenant: str | None, args: argparse.Namespace) -> None:
    _print_all(await search(repository, tenant, args.query, args.project, args.limit), args.json)


async def _show(repository: Repository, tenant: str, args: argparse.Namespace) -> None:
    _print_json(view(tenant, await repository.get(tenant, args.id)))


async def _merge(repository: Repository, tenant: str, args: argparse.Namespace) -> None:
    entry = await repository.merge(tenant, args.id, args.text)
    print(f"{entry.id} is at revision {entry.revision}.")


async def _delete(repository: Repository, tenant: str, args: argparse.Namespace) -> None:
    await repository.delete(tenant, args.id)
    print(f"Deleted {args.id}.")


async def _export(repository: Repository, tenant: str, args: argparse.Namespace) -> None:
    _print_json(await transfer.export(repository, tenant, args.project))


async def _import(repository: Repository, tenant: str, args: argparse.Namespace) -> None:
    with sys.stdin.buffer if args.file == "-" else Path(args.file).open("rb") as file:
        entries = transfer.read(file.read(transfer.MAX_BYTES + 1), time.time())
    added = await repository.add_missing(tenant, entries)
    print(f"Imported {added}; {len(entries) - added} existed already.")


def _print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def _print_all(views: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        _print_json(views)
    elif not views:
        print("No memories.")
    else:
        for row in views:
            cells = (row["id"], row["tenant"], row["project"] or "(global)", row["status"], row["title"])
            print("".join(char if char.isprintable() else "?" for char in "  ".join(cells)))


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 1000:
        raise argparse.ArgumentTypeError("expected a number from 1 to 1000")
    return int(text)
