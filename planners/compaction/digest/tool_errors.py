"""The error messages that tools gave, so that the agent does not walk into them again."""

import re
from collections.abc import Sequence

from planners.compaction.digest.sources import Source, one_line

_REACH_CHARS = 200_000
_ENDING_CHARS = 2000  # a failure is reported at the end of an output
_LINE_CHARS = 160
_FAILURE = re.compile(
    r"^(?:E {1,8})?(?:[\w.]{0,80}(?:Error|Exception): |FAILED |FAIL:? |fatal: |panic: |ERROR:? ).*"
    r"|^(?:\S{1,200} )?error(?:\[\w{1,9}\]| \w{1,9})?: .*",
    re.MULTILINE,
)


def render_failures(sources: Sequence[Source], end: int, chars: int) -> str:
    """The newest first, each once."""
    lines: dict[str, None] = {}
    for source in sources:
        if source.own or source.index >= end or source.age > _REACH_CHARS:
            continue
        for match in _FAILURE.findall(source.text[-_ENDING_CHARS:])[:-3:-1]:
            if (line := f"- {one_line(match, _LINE_CHARS)}") not in lines:
                chars -= len(line) + 1
                if chars < 0:
                    return "\n".join(lines)
                lines[line] = None
    return "\n".join(lines)
