"""From what the checks observed to `[[profiles]]` tables."""

import glob
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from providers.profiles.profile import Profile

if TYPE_CHECKING:
    from proxy.doctor.prober import Prober


def heading_for(kind: str, model: str, dialect: str) -> dict[str, Any]:
    """The keys of a table that covers this model alone."""
    return {"kind": kind, "model": glob.escape(model), "dialect": dialect}


def write_toml(probers: Sequence["Prober"]) -> str:
    """Empty if nothing differs."""
    groups: dict[tuple[str, str, str], list[Prober]] = {}
    for prober in probers:
        groups.setdefault((prober.kind, prober.model.lower(), prober.dialect.name), []).append(prober)
    tables = ("\n".join(_table(group)) for group in groups.values() if any(each.mends for each in group))
    return "\n\n".join(tables)


def spell(value: Any) -> str:
    """As TOML, in which `false` stands for none."""
    value = msgspec.to_builtins(value)
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {spell(inner)}" for key, inner in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(spell, value)) + "]"
    if isinstance(value, str):
        return '"' + "".join(map(_escape, value)) + '"'
    return "false" if value is None else json.dumps(value)


def _table(group: Sequence["Prober"]) -> Iterator[str]:
    """A table cannot tell two upstreams of one kind apart, so where they disagree it must suit both."""
    first = group[0]
    yield "[[profiles]]"
    for key, value in heading_for(first.kind, first.model, first.dialect.name).items():
        yield f"{key} = {spell(value)}"
    for name in dict.fromkeys(name for each in group for name in each.mends):
        values = [each.observed[name] for each in group if name in each.observed]
        if all(value == values[0] for value in values):
            yield f"{name} = {spell(values[0])}"
            continue
        upstreams = " and ".join(each.target.upstream.name for each in group if name in each.observed)
        yield f"# {upstreams} differ in `{name}`, and this table covers them all."
        if (cautious := _choose_cautious(name, values)) is not msgspec.UNSET:
            yield f"{name} = {spell(cautious)}"


def _choose_cautious(name: str, values: Sequence[Any]) -> Any:
    if choose := {"window": min, "min_tokens": max, "truncates": max}.get(name):
        return choose(values)
    default = getattr(Profile(), name, msgspec.UNSET)
    return default if default in values else msgspec.UNSET


def _escape(char: str) -> str:
    return char if char.isprintable() and char not in '"\\' else f"\\U{ord(char):08x}"
