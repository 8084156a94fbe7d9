"""Gather settings: a flag over a `PREFIXD_*` variable over the TOML file."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import EnvSettingsSource

from proxy.settings import Settings

# Kubernetes sets the last two for a Service named prefixd, and PREFIXD_PORT=tcp://… with them.
_NOT_SETTINGS = re.compile(r"PREFIXD_(CONFIG$|TEST_|FUZZ_|(\w+_)?SERVICE_(HOST|PORT)|(\w+_)?PORT_\d+_)")


class SettingsError(Exception):
    """Names the key and where it was set, and never quotes its value."""


def load(flags: Mapping[str, Any], config: str | None = None) -> Settings:
    config = config or os.environ.get("PREFIXD_CONFIG")
    from_file = _read_toml(config) if config else {}
    from_environment = _read_environment()
    origins = (
        dict.fromkeys(from_file, f"in {config}")
        | {name: f"from PREFIXD_{name.upper()}" for name in from_environment}
        | {name: f"from --{name.replace('_', '-')}" for name in flags}
    )
    values = from_file | from_environment | dict(flags)
    if unknown := [name for name in values if name not in Settings.model_fields]:
        raise SettingsError(
            "\n".join(_unknown(name, origins[name], Settings.model_fields) for name in unknown)
        )
    try:
        return Settings(**values)
    except ValidationError as error:
        raise SettingsError("\n".join(_describe(detail, origins) for detail in error.errors())) from None


def _read_toml(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).expanduser().read_text("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"config: cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"config: {path} is not UTF-8; save it in that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"config: {path} is not valid TOML: {error}") from None


def _read_environment() -> dict[str, Any]:
    known = [f"PREFIXD_{name.upper()}" for name in Settings.model_fields]
    for name in map(str.upper, os.environ):
        is_link = os.environ.get(name, "").startswith("tcp://")
        if name.startswith("PREFIXD_") and not (name in known or is_link or _NOT_SETTINGS.match(name)):
            raise SettingsError(_unknown(name, "in the environment", known))
    values = EnvSettingsSource(Settings)()
    if values.get("port", "").startswith("tcp://"):
        del values["port"]
    return values


def _unknown(name: str, origin: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, list(known), n=1, cutoff=0.75)
    return f"{name} ({origin}): no such setting" + (f"; did you mean {close[0]}?" if close else "")


def _describe(detail: ErrorDetails, origins: Mapping[str, str]) -> str:
    message = "no such key" if detail["type"] == "extra_forbidden" else detail["msg"]
    message = message.removeprefix("Value error, ")
    if not detail["loc"]:
        return message
    name, *rest = detail["loc"]
    path = str(name) + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in rest)
    return f"{path} ({origins.get(str(name), 'not set')}): {message}"
