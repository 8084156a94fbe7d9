"""`prefixd checkpoints`: read what compaction took out of prompts, straight from the store."""

import argparse
import json
import os
import sys
import time
from collections.abc import Sequence
from typing import Any

from proxy.checkpoints import lookup
from proxy.checkpoints.archive import Archive, InUse
from proxy.checkpoints.original import role_and_text
from proxy.checkpoints.record import UnreadableArchive
from proxy.cli.options import add_verbs, settings_from
from proxy.cli.terminal import escape, fail
from proxy.store import open_store
from proxy.store.base import StoreError

_ID_HELP = "A checkpoint's id, or a conversation's."
_COLUMNS = ("id", "time", "tenant", "conversation", "model", "count", "reason")


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "Read, search, export and delete archived conversations."
    verb = add_verbs(commands, "checkpoints", summary, run)
    listing = verb(_list, "List checkpoints, newest first.")
    verb(_show, "Print the whole conversation up to a checkpoint, as text.", id=_ID_HELP)
    search = verb(_search, "Find archived messages that hold a phrase.", phrase="Case is ignored.")
    for parser in (listing, search):
        parser.add_argument("--conversation", metavar="ID", help="Look only at this one.")
        parser.add_argument("--limit", type=positive_number, default=50, metavar="N")
        parser.add_argument("--json", action="store_true", help="Print JSON.")
    export = verb(_export, "Print the conversation as a request body, byte for byte.", id=_ID_HELP)
    export.add_argument("-o", "--output", metavar="FILE", help="Write it to a file.")
    delete = verb(_delete, "Delete a checkpoint, or all of a conversation's, for good.", id=_ID_HELP)
    delete.add_argument("--later", action="store_true", help="Delete those that build on it too.")
    verb(_compact, "Compact a conversation on its next request.", conversation="From x-prefixd-conversation.")


def positive_number(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


async def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    args.tenant, args.store = settings.tenant, open_store(settings)
    try:
        await args.action(Archive(args.store, settings.archive_days), args)
    except BrokenPipeError:  # `main` knows what to do
        raise
    except InUse as error:
        return fail(f"{error}; --later deletes them too")
    except (lookup.NotFound, lookup.Ambiguous, UnreadableArchive, StoreError, OSError, ValueError) as error:
        return fail(str(error))
    finally:
        await args.store.close()
    return 0


async def _list(archive: Archive, args: argparse.Namespace) -> None:
    records = await archive.list(args.tenant, args.conversation)
    if len(records) > args.limit:
        print(f"The newest {args.limit} of {len(records)}; --limit shows more.", file=sys.stderr)
    _print_rows([record.describe() for record in records[: args.limit]], _COLUMNS, args.json)


async def _search(archive: Archive, args: argparse.Namespace) -> None:
    if not args.phrase.strip():
        raise ValueError("the phrase is empty")
    hits = await archive.search(args.tenant, args.phrase, args.conversation, args.limit)
    _print_rows([hit.describe() for hit in hits], ("checkpoint", "index", "role", "excerpt"), args.json)


async def _show(archive: Archive, args: argparse.Namespace) -> None:
    record = await lookup.find_record(archive, args.tenant, args.id.strip())
    original = await archive.original(record)
    _print_rows([record.describe()], _COLUMNS)
    for text in original.instructions():
        _print_message("[system]", text)
    for index, message in enumerate(original.raw):
        role, text = role_and_text(message)
        _print_message(f"[{index}] {role}", text)


async def _export(archive: Archive, args: argparse.Namespace) -> None:
    body = (await archive.original(await lookup.find_record(archive, args.tenant, args.id.strip()))).body()
    if args.output:
        with open(args.output, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(body)
    elif sys.stdout.isatty():
        print(json.dumps(json.loads(body), indent=2))  # JSON may hold C1 controls unescaped
    else:
        sys.stdout.buffer.write(body)


async def _delete(archive: Archive, args: argparse.Namespace) -> None:
    count = await lookup.delete(archive, args.tenant, args.id.strip(), later=args.later)
    print(f"Deleted {count} checkpoint(s).")


async def _compact(archive: Archive, args: argparse.Namespace) -> None:
    await lookup.compact(args.store, args.tenant, args.conversation.strip())
    print("The conversation will be compacted on its next request.")


def _print_message(heading: str, text: str) -> None:
    print(escape(f"\n{heading}\n{text}".replace("\r\n", "\n")))


def _print_rows(rows: Sequence[dict[str, Any]], columns: Sequence[str], as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    if not rows:
        print("Nothing found.", file=sys.stderr)
        return
    titles = ["MESSAGES" if name == "count" else name.upper() for name in columns]
    lines = [titles, *([_cell(name, row[name]) for name in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _cell(name: str, value: Any) -> str:
    if name == "time":
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(value))
    return escape(" ".join(str(value).split()))
