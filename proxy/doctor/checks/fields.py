"""Which of the fields that prefixd adds are accepted.

Many servers ignore what they do not know. So a refusal turns a field off, but only its effect turns one on.
"""

from collections.abc import AsyncIterator, Mapping
from dataclasses import replace

from planners.learned_limits import WITHOUT
from providers.markers import MESSAGES, Place, add_markers
from providers.prompt import Prompt
from proxy.doctor.findings import Finding
from proxy.doctor.prober import Answer, Prober
from proxy.doctor.prompts import filler

CACHES = ("markers", "breakpoints")
_ADDED_WORDS = 60


def mark(prompt: Prompt, cache: str, ttl: str = "") -> Prompt:
    """With its first message marked as prefixd would, for this kind of cache."""
    if cache == "automatic":
        return prompt
    marked = add_markers(prompt, [Place(MESSAGES, 0)], cache, ttl if cache == "markers" else "")
    if cache == "markers":
        return marked
    return prompt.dialect.with_cache_options(marked, **({"ttl": ttl} if ttl else {"mode": "explicit"}))


async def check_cache_key(prober: Prober) -> AsyncIterator[Finding]:
    profile, plain, key = prober.profile, prober.prompts.fresh(), "prefixd-" + "0" * 48
    if profile.cache_key_header:
        answer = await prober.send(plain, headers={profile.cache_key_header: key})
    elif (keyed := prober.dialect.with_cache_key(plain, key)) is not plain:
        answer = await prober.send(keyed)
    else:
        return
    yield _judge("cache key", answer, profile.cache_key == "routes", WITHOUT["cache_key"])


async def check_markers(prober: Prober) -> AsyncIterator[Finding]:
    dialect, own = prober.dialect, prober.profile.cache
    for cache in CACHES if own == "automatic" else (own,):
        plain = prober.prompts.fresh()
        marked = mark(plain, cache)
        if dialect.write(marked) in (dialect.write(plain), *map(dialect.write, _twins(plain, cache))):
            continue
        answer = await prober.send(marked)
        if own == "automatic" and not answer.error:
            prober.other_caches.append(cache)
        yield _judge(f"cache {cache}", answer, cache == own, WITHOUT["breakpoints"])
    if prober.profile.cache != "automatic" and (long := prober.profile.long_lifetime):
        answer = await prober.send(mark(prober.prompts.fresh(), own, long.name))
        yield _judge(f"{long.name} lifetime", answer, True, WITHOUT["long_ttl"])


async def check_prewarm(prober: Prober) -> AsyncIterator[Finding]:
    if prober.profile.prewarm and (prompt := prober.dialect.prewarm(prober.prompts.fresh())):
        yield _judge("prewarming", await prober.send(prompt), True, {"prewarm": False})


async def check_stream_usage(prober: Prober) -> AsyncIterator[Finding]:
    plain = prober.dialect.as_stream(prober.prompts.fresh())
    if not (plain and (asking := prober.dialect.with_stream_usage(plain))):
        return
    answer = await prober.send(asking, is_stream=True)
    if answer.is_refusal and (unasked := await prober.send(plain, is_stream=True)).error:
        yield Finding("stream usage", "cannot tell", f"any stream fails: {unasked.error}")
    elif answer.error:
        yield _judge("stream usage", answer, prober.profile.stream_usage, WITHOUT["stream_usage"])
    elif answer.tokens:
        yield Finding(
            "stream usage", "ok", "a stream that asks for its usage gets it", {"stream_usage": True}
        )
    else:
        yield Finding("stream usage", "warning", "accepted, but none came, so that of a stream is estimated")


async def check_tools(prober: Prober) -> AsyncIterator[Finding]:
    dialect, prompts, profile = prober.dialect, prober.prompts, prober.profile
    first, second = (dialect.plain_tool(name, "Never call this.") for name in ("first", "second"))
    added = dialect.plain_tool("third", f"Never call this. {filler(_ADDED_WORDS)}")
    if not (first and second and added):
        return

    def with_tools() -> Prompt:
        return prompts.with_tools(prompts.fresh(), first, second)

    restricted = dialect.with_allowed_tools(with_tools(), ["first"])
    change = dialect.tool_change([added], ["second"] if profile.remove_tools else [])
    if not (restricted or change):
        return
    plain = await prober.answered(with_tools())
    if restricted:
        answer = await prober.send(restricted)
        yield _judge("allowed tools", answer, profile.restrict_tools, WITHOUT["tools_restricted"])
    if change:
        answer = await prober.send(dialect.with_tool_changes(prompts.followed_by_raw(with_tools(), change)))
        finding = _judge("added tools", answer, profile.add_tools, WITHOUT["tools_appended"])
        if prober.counts_tokens and answer.tokens and answer.tokens - plain.tokens < _ADDED_WORDS / 3:
            text = "accepted, but dropped: the prompt does not grow by the tool"
            finding = replace(finding, text=text, observed=WITHOUT["tools_appended"])
        yield finding


def _twins(plain: Prompt, cache: str) -> list[Prompt]:
    """A dialect may have one marker for every kind of cache."""
    return [mark(plain, other) for other in CACHES[: CACHES.index(cache)]]


def _judge(check: str, answer: Answer, is_sent: bool, without: Mapping[str, object]) -> Finding:
    unsent = "" if is_sent else "; prefixd does not send it"
    if not answer.error:
        return Finding(check, "ok", "accepted" if is_sent else f"accepted or ignored{unsent}")
    if not answer.is_refusal:
        return Finding(check, "cannot tell", answer.error)
    return Finding(check, "ok", f"refused ({answer.error})" if is_sent else f"refused{unsent}", without)
