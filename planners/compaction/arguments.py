"""A call's arguments as text to read, without the escapes of JSON."""

import json
from collections.abc import Iterator


def render_arguments(arguments: str) -> str:
    """Each as `name=value`. A value of several lines, such as code, has its lines again."""
    try:
        return "\n".join(_named_values(json.loads(arguments)))
    except (ValueError, RecursionError):
        return arguments.replace("\\n", "\n")


def _named_values(arguments: object) -> Iterator[str]:
    pending = [("", arguments)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += [(f"{name[:64]}=", inner) for name, inner in reversed(value.items())]
        elif isinstance(value, list):
            pending += [("" if at else key, inner) for at, inner in enumerate(value)][::-1]
        else:
            text = value if isinstance(value, str) else json.dumps(value)
            yield f"{key}\n{text}" if key and "\n" in text else f"{key}{text}"
