"""A provider's prompt cache under each of the three regimes."""

from itertools import accumulate

from tests.support.prompt import digest
from tests.support.received import Usage

SECONDS = {"5m": 300, "1h": 3600, "30m": 1800, "12h": 43200}
LOOK_BACK = 20
GRAIN = 128  # automatic hits are floored to a multiple of this many tokens
SETTINGS = ("reasoning", "reasoning_effort", "text", "response_format", "parallel_tool_calls")


class PromptCache:
    def __init__(self, clock):
        self._clock = clock
        self._entries = {}  # prefix digest -> (expiry, the seconds that it was written for)

    def clear(self):
        self._entries.clear()

    def look_up(self, request):
        """The usage of a request, and the entries to `write` once its response begins."""
        blocks = [block for block in request.blocks if block.kind != "uncached"]
        if request.model.cache == "automatic":
            return self._automatic(request, blocks)
        keys = list(accumulate(map(str, blocks), digest, initial=_root(request)))[1:]
        sizes = list(accumulate(block.tokens for block in blocks))
        points = _marker_points if request.model.cache == "markers" else _breakpoints
        reads, writes = points(request, blocks)
        writes = {i: ttl for i, ttl in writes.items() if sizes[i] >= request.model.min_tokens}
        upgraded = max((i for i, ttl in writes.items() if ttl == "12h"), default=-1)  # and paid for in full
        reads = [i for i in reads if i > upgraded or self._entries.get(keys[i], (0, 0))[1] == SECONDS["12h"]]
        hit = max((index for index in reads if self._renew(keys[index])), default=-1)
        read = sizes[hit] if hit >= 0 else 0

        def written(*ttls):
            return max([sizes[i] - read for i, ttl in writes.items() if i > hit and ttl in ttls], default=0)

        usage = Usage(request.tokens, read, written(*SECONDS), written("1h", "12h"))
        return usage, {keys[index]: SECONDS[ttl] for index, ttl in writes.items()}

    def write(self, entries):
        now = self._clock()
        for key, seconds in entries.items():
            if self._entries.get(key, (0,))[0] < now + seconds:
                self._entries[key] = (now + seconds, seconds)

    def _renew(self, key):
        expiry, seconds = self._entries.get(key, (0, 0))
        if expiry <= self._clock():
            return False
        renewed = SECONDS["30m"] if seconds == SECONDS["12h"] else seconds
        self._entries[key] = (max(expiry, self._clock() + renewed), seconds)
        return True

    def _automatic(self, request, blocks):
        key, tokens, sizes = _root(request), 0, {}
        for block in blocks:
            spelled = str(block)
            for start in range(0, len(spelled), 4 * GRAIN):
                key = digest(key, spelled[start : start + 4 * GRAIN])
                sizes[key] = tokens + min(block.tokens, start // 4 + GRAIN)
            tokens = sizes[key] = tokens + block.tokens
        read = max((size for key, size in sizes.items() if self._renew(key)), default=0) // GRAIN * GRAIN
        usage = Usage(request.tokens, read if read >= request.model.min_tokens else 0)
        ttl = "5m" if request.body.get("prompt_cache_retention") == "in_memory" else "30m"
        return usage, dict.fromkeys(sizes, SECONDS[ttl])


def _root(request):
    body = request.body
    partition = body.get("prompt_cache_key") if request.model.cache == "breakpoints" else None
    return digest(request.model_name, partition, *(body.get(name) for name in SETTINGS))


def _marker_points(request, blocks):
    """Anthropic writes at markers only, and looks back from each over a few positions."""
    positions, position, run = [], 0, None
    for block in blocks:
        kind = "result" if block.role == "tool" else block.kind
        if request.dialect == "converse":  # Bedrock is not known to take a run for one position
            position += block.role != "tool"
        else:
            position += kind != run or kind not in ("call", "result")  # such a run is one position
        positions.append(position)
        run = kind
    reads = [
        index
        for marked in request.markers
        for index in range(marked + 1)
        if positions[marked] - positions[index] < LOOK_BACK
    ]
    return reads, {index: marker.get("ttl", "5m") for index, marker in request.markers.items()}


def _breakpoints(request, blocks):
    """OpenAI writes at the latest markers and, unless told not to, after the newest message."""
    options = request.body.get("prompt_cache_options") or {}
    ttl = options.get("ttl", "30m")
    marked = [(index, marker.get("ttl", ttl)) for index, marker in request.markers.items()]
    if options.get("mode") == "explicit":
        return list(request.markers), dict(marked[-4:])
    ends = [i for i in range(len(blocks)) if i + 1 == len(blocks) or blocks[i + 1].opens]
    first = next((i for i in ends if blocks[i].role not in ("tools", "system", "developer")), len(blocks))
    opening = [i for i in ends if i < first and blocks[i].role != "tools"][-1:]
    eligible = opening + [i for i in ends if blocks[i].role in ("user", "tool")]
    writes = dict.fromkeys(eligible[-1:], ttl) | dict(marked[-3:])
    return [*request.markers, *opening, *eligible[-LOOK_BACK - 1 :]], writes
