"""Tell a clock that has ticked from any other value that changed."""

import re

SLACK_SECONDS = 600  # a client's clock is read before its request is sent, and may be coarse

_TIME_OF_DAY = re.compile(
    r"(?<![\d+:-])(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?(?:\s?([AaPp])[Mm])?", re.ASCII
)
_UNIX_TIME = re.compile(r"(\d{10})(?:\d{3}|\.\d+)?", re.ASCII)


def ticked(old: str, new: str, elapsed: float) -> bool:
    """Whether `new` is `old` moved on by no more than the time that has really passed."""
    before, after = _reading(old), _reading(new)
    if before is None or after is None or before[0] != after[0]:
        return False
    return 0 <= after[1] - before[1] <= elapsed + SLACK_SECONDS


def _reading(text: str) -> tuple[str, int] | None:
    """What stands around the time, such as the date, and the time in seconds."""
    if unix := _UNIX_TIME.fullmatch(text):
        return "", int(unix[1])
    if match := _TIME_OF_DAY.search(text):
        hours = int(match[1]) % 12 + 12 * (match[4] in "Pp") if match[4] else int(match[1])
        seconds = hours * 3600 + int(match[2]) * 60 + int(match[3] or 0)
        return f"{text[: match.start()]}|{text[match.end() :]}", seconds
    return None
