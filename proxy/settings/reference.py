"""Write docs/settings.md from the settings model: `python -m proxy.settings.reference`."""

from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import SecretStr
from pydantic.fields import FieldInfo

from proxy.settings import GROUPS

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"

_OPENING = """\
# Settings

<!-- Generated from proxy/settings/ by `make docs`. -->

Each setting can be given in three ways. A flag beats a variable, which beats the file.

| Way | Example |
|---|---|
| Flag | `prefixd serve --max-tokens 60000 --no-long-ttl` |
| Variable | `PREFIXD_MAX_TOKENS=60000` |
| Key in the TOML file named by `--config` or `PREFIXD_CONFIG` | `max_tokens = 60000` |

In a flag or a variable, a list takes commas or JSON, and tables take JSON. Give secrets as variables or in
the file, since other users of a machine can see flags. An unknown key or a bad value stops start-up with a
message that names it. The keys of an `upstreams` table are in [operations.md](operations.md#routes), and
those of `profiles` in [providers.md](providers.md).
"""
_KINDS = {bool: "boolean", int: "integer", float: "number", str: "text", SecretStr: "secret"}
_BOUNDS = {"gt": ">", "ge": "≥", "le": "≤"}


def render() -> str:
    lines = [_OPENING]
    for title, model in GROUPS.items():
        lines += [
            f"## {title.capitalize()}",
            "",
            "| Setting | Value | Default | Meaning |",
            "|---|---|---|---|",
        ]
        for name, field in model.model_fields.items():
            cells = (
                f"`{name}`",
                _kind(field.annotation) + _bounds(field),
                _default(name, field),
                field.description,
            )
            lines.append("| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |")
        lines.append("")
    return "\n".join(lines)


def _kind(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin in (Annotated, Union, UnionType):
        return _kind(next(inner for inner in arguments if inner is not NoneType))
    if origin is list:
        return f"list of {_kind(arguments[0])}"
    return _KINDS.get(annotation, "tables")


def _bounds(field: FieldInfo) -> str:
    rules = [(sign, getattr(rule, name, None)) for rule in field.metadata for name, sign in _BOUNDS.items()]
    return ",".join(f" {sign} {bound}" for sign, bound in rules if bound is not None)


def _default(name: str, field: FieldInfo) -> str:
    value = None if field.default_factory else field.default  # a factory's value depends on the machine
    if value is None or value == []:
        return ""
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    if name.endswith("_bytes"):
        return f"`{value}` ({_binary(value)})"
    return f"`{','.join(value) if isinstance(value, list) else value}`"


def _binary(size: int) -> str:
    return f"{size / (1 << 30):g} GiB" if size >= 1 << 30 else f"{size / (1 << 20):g} MiB"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
