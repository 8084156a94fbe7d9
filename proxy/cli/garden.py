"""`prefixd garden`: run the gardener now."""

import argparse
import json
import time

from proxy.cli.options import add_settings, settings_from
from proxy.cli.terminal import fail


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "Split overgrown memories (--garden-blobs) and consolidate near-duplicates (--garden-dedup)."
    parser = commands.add_parser("garden", help="Tidy the memories now.", description=summary)
    parser.add_argument("--dry-run", action="store_true", help="Only count: no model call, and no change.")
    parser.add_argument("--json", action="store_true", help="Print the counts as JSON.")
    add_settings(parser)
    parser.set_defaults(run=run)


async def run(args: argparse.Namespace) -> int:
    from proxy.memory.gardener import COUNTS, Gardener
    from proxy.memory.repository import Repository
    from proxy.services import standalone_model
    from proxy.store import open_store
    from proxy.store.base import StoreError

    settings = settings_from(args)
    store = open_store(settings)
    try:
        async with standalone_model(settings, store) as model:
            gardener = Gardener(settings, store, Repository(store), model, time.time)
            report = await gardener.run(dry_run=args.dry_run)
    except StoreError as error:
        return fail(str(error))
    finally:
        await store.close()
    if args.json:
        print(json.dumps(report, indent=2))
        return 0
    for name, columns in COUNTS.items():
        counts = ", ".join(f"{column} {report[name][column]}" for column in columns)
        print(f"{name}: {counts}" + (f" ({skipped})" if (skipped := report[name]["skipped"]) else ""))
    if args.dry_run:
        print("This was a dry run: nothing was changed.")
    return 0
