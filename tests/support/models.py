"""What the fake provider knows about models, from the vendors' pages and not from prefixd's profiles."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Model:
    cache: str = "automatic"  # or "markers", "breakpoints"
    min_tokens: int = 1024
    openai: bool = False  # served by OpenAI itself, which refuses fields that it does not know
    late_system: bool = True
    binds_thinking: bool = False
    instructions_last: bool = False
    signs_calls: bool = False
    drops_late_system: bool = False  # its chat template does, without an error
    drops_earlier_reasoning: bool = False  # all before the last user message


def model_named(name):
    if found := re.search(r"claude-([a-z]+)-(\d)(?:[-.](\d)(?!\d))?", name):
        return _claude(found[1], (int(found[2]), int(found[3] or 0)))
    if found := re.match(r"gpt-(\d)(?:\.(\d))?", name):
        version = (int(found[1]), int(found[2] or 0))
        cache = "breakpoints" if version >= (5, 6) else "automatic"
        return Model(cache, openai=True, instructions_last=version >= (6, 2))
    return Model(
        min_tokens=0,
        signs_calls=name.startswith("gemini-3"),
        drops_late_system=bool(re.search("gpt-oss|MiniMax", name)),
        drops_earlier_reasoning=name.startswith("qwen3"),
    )


def _claude(family, version):
    if family == "sonnet" and version <= (5, 0):
        return Model("markers", 1024, late_system=False)
    if version >= (5, 0):
        return Model("markers", 512, binds_thinking=version > (5, 0))
    minimum = {(4, 8): 1024, (4, 7): 2048}.get(version, 4096)
    return Model("markers", minimum, late_system=version == (4, 8))
