"""Requests from agents' logs. Filler of the right size stands for the system prompt and tools."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from providers.logs.log import Log, LoggedCall
from providers.parsing.segmenter import FRAMING_TOKENS, Unreadable
from providers.prompt import Prompt, Segments
from providers.util.hashing import digest
from providers.util.rawjson import dumps
from proxy.replay.assumptions import Assumptions
from proxy.replay.blocks import Blocks
from proxy.replay.calls import Batch, Call, Logged, Said, Skipped
from proxy.replay.lines import Place
from proxy.replay.prompts import Prompts
from proxy.settings import Settings

_WORDS = ("oak", "elm", "ash", "fir", "yew", "bay", "box", "fig")
_MOST_FILLER_BYTES = 8 << 20


class Found(NamedTuple):
    """A logged call, and where it was found."""

    call: LoggedCall
    log: type[Log]
    place: Place


def restate(found: Sequence[Found], settings: Settings, assumed: Assumptions, skipped: Skipped) -> Batch:
    """The calls in the order of their times, which count from the first."""
    prompts, blocks = Prompts(settings), Blocks(assumed.bytes_per_token)
    readers = {log: cache(partial(prompts.message, log.dialect)) for log in {each.log for each in found}}
    histories: list[tuple[Found, Segments]] = []
    for each in found:
        try:
            histories.append((each, Segments(list(map(readers[each.log], each.call.history)))))
        except (Unreadable, ValueError, TypeError, AttributeError, RecursionError):
            skipped.incomplete += 1
    # What the log lacks is best measured where there is least history to misjudge.
    fillers: dict[str, str] = {}
    for each, history in sorted(histories, key=lambda pair: pair[1].size):
        if each.call.family not in fillers:
            lacking = input_tokens(each.call) - blocks.count(each.log.dialect, history)
            fillers[each.call.family] = _filler(each.call.family, lacking, assumed.bytes_per_token)

    @cache
    def opening(log: type[Log], family: str, fields: bytes) -> Prompt:
        return prompts.kept(log.dialect, fields[:-1] + b"," + dumps(log.opening(fillers[family]))[1:])

    calls, time = [], min((each.call.time for each, _ in histories if each.call.time), default=0.0)
    start = time
    for each, history in histories:
        logged, model = each.call, assumed.model or each.call.model
        prompt = _joined(opening(each.log, logged.family, dumps({"model": model} | logged.fields)), history)
        if assumed.markers and prompt.dialect.tools_take_markers:
            prompt = prompts.marked(prompt, logged.lifetime)
        time = logged.time or time + assumed.gap
        calls.append(_call(each, prompt, model, time - start, assumed))
    return Batch(sorted(calls, key=lambda call: call.time), prompts, start)


def input_tokens(call: LoggedCall) -> int:
    return call.reply.context_tokens or (call.reply.usage.input if call.reply.usage else 0)


def _filler(family: str, tokens: int, bytes_per_token: float) -> str:
    """One line of plain words, other for each family, so that the planners find nothing in it to gain."""
    phrase = "".join(f"{_WORDS[byte % len(_WORDS)]} " for byte in digest(family))
    size = int(min(max(0, tokens - FRAMING_TOKENS) * bytes_per_token, _MOST_FILLER_BYTES))
    return (phrase * (size // len(phrase) + 1))[:size]


def _joined(opening: Prompt, history: Segments) -> Prompt:
    leading = opening.dialect.opening_length(history)
    system = Segments([*opening.system, *history[:leading]])
    return replace(opening, system=system, messages=Segments(history[leading:]))


def _call(found: Found, prompt: Prompt, model: str, time: float, assumed: Assumptions) -> Call:
    logged, reply = found.call, found.call.reply
    assert reply.usage
    return Call(
        found.place,
        prompt,
        model,
        time,
        timed=logged.time is not None,
        label=logged.conversation,
        headers=logged.headers,
        said=Said(tuple(reply.ids), reply.text, reply.output_bytes, reply.calls_tool),
        output_tokens=reply.usage.output if assumed.output else 0,
        logged=Logged(found.log.agent, logged.model or model, reply, reply.usage, input_tokens(logged)),
    )
