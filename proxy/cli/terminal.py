"""Messages to the terminal, with any control characters in users' text escaped."""

import re
import sys

# Control characters but for tab and newline, direction overrides, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(message: str) -> None:
    print(f"prefixd: {escape(message)}", file=sys.stderr)


def fail(message: str, status: int = 1) -> int:
    say(message)
    return status
