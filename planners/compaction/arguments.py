"""A call's arguments as text to read, without the escapes of JSON."""

import json
from collections.abc import Iterator


def render_arguments(arguments: str) -> str:
    """Each as `name=value`. A value of several lines, such as code, has its lines again."""
    lines, previous = [], ""
    for name, value in named_values(arguments):
        lead = f"{name}=" if name and name != previous else ""
        lines.append(f"{lead}\n{value}" if lead and "\n" in value else f"{lead}{value}")
        previous = name
    return "\n".join(lines)


def named_values(arguments: str) -> Iterator[tuple[str, str]]:
    """The elements of a list share its name. Arguments that are not JSON are one value without a name."""
    try:
        pending = [("", json.loads(arguments))]
    except (ValueError, RecursionError):
        pending = [("", arguments.replace("\\n", "\n"))]
    while pending:
        name, value = pending.pop()
        if isinstance(value, dict):
            pending += [(key[:64], inner) for key, inner in reversed(value.items())]
        elif isinstance(value, list):
            pending += [(name, inner) for inner in reversed(value)]
        else:
            yield name, value if isinstance(value, str) else json.dumps(value)
