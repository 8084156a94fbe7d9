"""Patterns over an error's words, which are searched in lower case."""

import re

_NUMBER = r"(?<![\w,.])(\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?!,?\d|\w)"


def any_of(*patterns: str) -> re.Pattern[str]:
    """N stands for a number that is kept."""
    return re.compile("|".join(patterns).replace("N", _NUMBER), re.ASCII)


def find_number(words: str, *patterns: re.Pattern[str]) -> int | None:
    """The number of the first pattern that matches."""
    for pattern in patterns:
        if found := pattern.search(words):
            return int(found[found.lastindex or 0].replace(",", "")) or None
    return None
