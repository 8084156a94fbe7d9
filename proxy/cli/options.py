"""Settings on the command line: one flag for each field of the model."""

import argparse
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from proxy.settings import GROUPS, Settings
from proxy.settings.load import load

_DEST = "setting:"  # keeps settings apart from a command's own arguments


def add_settings(parser: argparse.ArgumentParser, *, listed: bool = False) -> None:
    """Accept every setting as a flag, but for those that the command has already defined.

    Only `listed` puts them all in the help, where they would bury a small command's own options.
    """
    note = None if listed else "Any flag of `prefixd serve` works here too."
    general = parser.add_argument_group("configuration", note)
    general.add_argument("--config", metavar="FILE.toml", help="A TOML file of settings.")
    for title, model in GROUPS.items():
        group = parser.add_argument_group(title) if listed else general
        for name, field in model.model_fields.items():
            flag = "--" + name.replace("_", "-")
            if flag not in parser._option_string_actions:
                text = _help(field) if listed or name == "store" else argparse.SUPPRESS
                group.add_argument(flag, dest=_DEST + name, default=None, help=text, **_shape(name, field))


def add_verbs(commands: Any, name: str, summary: str, run: Any) -> Callable[..., argparse.ArgumentParser]:
    """Add a command that has verbs. Returns the function that adds one, named for its `action`."""
    command = commands.add_parser(name, help=summary, description=summary)
    verbs = command.add_subparsers(title="verbs", metavar="VERB", required=True)

    def add_verb(action: Any, summary: str, **positionals: str) -> Any:
        parser = verbs.add_parser(action.__name__.strip("_"), help=summary, description=summary)
        for name, text in positionals.items():
            parser.add_argument(name, metavar=name.upper(), help=text)
        parser.add_argument("--tenant", dest=_DEST + "tenant", metavar="TENANT", help="Whose data.")
        add_settings(parser)
        parser.set_defaults(run=run, action=action)
        return parser

    return add_verb


def settings_from(args: argparse.Namespace) -> Settings:
    """Raises `SettingsError`, which `main` reports."""
    given = {name: value for name, value in vars(args).items() if value is not None}
    flags = {name.removeprefix(_DEST): value for name, value in given.items() if name.startswith(_DEST)}
    return load(flags, args.config)


def _shape(name: str, field: FieldInfo) -> dict[str, Any]:
    if field.annotation in (bool, bool | None):
        return {"action": argparse.BooleanOptionalAction}
    if get_origin(field.annotation) is Literal:
        return {"metavar": "|".join(map(str, get_args(field.annotation)))}
    if {int, float} & {field.annotation, *get_args(field.annotation)}:
        return {"metavar": "N"}
    return {"metavar": "URL" if name == "upstream" else name.rpartition("_")[2].upper()}


def _help(field: FieldInfo) -> str:
    default = ",".join(field.default) if isinstance(field.default, list) else field.default
    shown = f" Default: {default}." if default and not field.default_factory else ""
    return f"{field.description}{shown}".replace("%", "%%")
