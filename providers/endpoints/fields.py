"""Top-level fields of a body that some endpoints keep in the path or in a header."""

from collections.abc import Mapping

from providers.endpoints.endpoint import Headers
from providers.util import rawjson

_VERSION, _FIRST_VERSION = "anthropic_version", "2023-06-01"


def with_fields(body: bytes, *, missing: Mapping[str, object], without: tuple[str, ...] = ()) -> bytes:
    """Add the fields that it lacks and take others out. A body that needs neither keeps its bytes."""
    fields = rawjson.member_views(body)
    added = {name: rawjson.dumps(value) for name, value in missing.items() if name not in fields}
    if not added and fields.keys().isdisjoint(without):
        return body
    return rawjson.obj({name: bytes(raw) for name, raw in fields.items() if name not in without} | added)


def claude_version(headers: Headers, first: str) -> dict[str, str]:
    """The field that stands for the version header. Each cloud has its own name for the `first` version."""
    version = headers.get("anthropic-version", _FIRST_VERSION)
    return {_VERSION: first if version == _FIRST_VERSION else version}


def split_betas(headers: Headers) -> list[str]:
    return [beta for name in headers.get("anthropic-beta", "").split(",") if (beta := name.strip())]
