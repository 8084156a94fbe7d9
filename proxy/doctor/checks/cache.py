"""Whether a repeated prefix is read from the cache, and whether a late system message leaves it whole."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from providers.prompt import Prompt
from proxy.doctor.budget import NotAffordable
from proxy.doctor.checks.fields import mark
from proxy.doctor.findings import Finding
from proxy.doctor.prober import Answer, Prober
from proxy.doctor.prompts import QUESTION, filler

_MINIMUMS = (1024, 2048, 4096)  # those that providers are known to have
_SMALL_PREFIX = 512  # for a server with no minimum
_SPARE_WORDS = 64
_WRITING_SECONDS = 3  # some providers write an entry only after their reply
_TELLING_SPEED_UP = 3


@dataclass(frozen=True)
class _Trial:
    """One prefix, and the calls that wrote and repeated it."""

    cache: str
    minimum: int
    prefix: Prompt
    first: Answer
    last: Answer

    def is_read_by(self, answer: Answer) -> bool:
        """A gateway's own opening may be cached too, so what the first call read is left out."""
        return answer.read - self.first.read >= self.minimum / 2

    @property
    def is_hit(self) -> bool:
        return self.is_read_by(self.last)


async def check_cache(prober: Prober) -> AsyncIterator[Finding]:
    profile = prober.profile
    least = profile.min_tokens or (_SMALL_PREFIX if prober.is_free else _MINIMUMS[0])
    trial = usual = await _try(prober, profile.cache, least, is_patient=True)
    cut_short = ""
    extended = None
    if not (usual.is_hit or prober.is_free) and usual.last.tokens:
        try:
            extended = await prober.answered(_with_new_tail(prober, usual.last.prompt))
            trial = await _search(prober, least) or usual
        except NotAffordable as error:
            cut_short = str(error)
    if trial.is_hit:
        yield _judge_hit(trial, usual)
    elif extended and usual.is_read_by(extended):
        text = "a prompt that extends an earlier one is read, but not an opening that two prompts share"
        yield Finding("cache", "warning", text, {"reports_cache": True})
    else:
        yield _judge_miss(usual, cut_short)
    if prober.reads_late_system:
        yield await _check_place(prober, trial)


async def _search(prober: Prober, least: int) -> _Trial | None:
    """Try the markers that the profile does not use, and then a longer prefix."""
    own, longest = prober.profile.cache, _MINIMUMS[-1]
    options = [(cache, least) for cache in prober.other_caches]
    if least < longest < (prober.profile.window or 2 * longest) - 2 * _SPARE_WORDS:
        options += [(cache, longest) for cache in (own, *prober.other_caches)]
    for cache, minimum in options:
        if not (found := await _try(prober, cache, minimum)).is_hit:
            continue
        for shorter in (size for size in _MINIMUMS if least < size < minimum):
            try:
                if (trial := await _try(prober, cache, shorter)).is_hit:
                    return trial
            except NotAffordable:
                break
        return found
    return None


async def _try(prober: Prober, cache: str, minimum: int, *, is_patient: bool = False) -> _Trial:
    words = max(minimum, prober.profile.block_tokens) + _SPARE_WORDS
    prefix = mark(prober.prompts.fresh(f"Ignore these words: {filler(words)}."), cache)
    prober.require([_with_new_tail(prober, prefix)] * 2)
    first = await prober.answered(_with_new_tail(prober, prefix))
    trial = _Trial(cache, minimum, prefix, first, await prober.answered(_with_new_tail(prober, prefix)))
    if trial.is_hit or not (is_patient and first.tokens):
        return trial
    await asyncio.sleep(_WRITING_SECONDS)
    return _Trial(cache, minimum, prefix, first, await prober.answered(_with_new_tail(prober, prefix)))


def _with_new_tail(prober: Prober, prefix: Prompt) -> Prompt:
    """A gateway could answer the very same request from a cache of responses."""
    return prober.prompts.followed(prefix, ("assistant", "OK"), ("user", f"{filler(4)}. {QUESTION}"))


def _judge_hit(trial: _Trial, usual: _Trial) -> Finding:
    text = f"{trial.last.read:,} of {trial.last.tokens:,} tokens were read when a prefix came again"
    observed: dict[str, Any] = {"cache": trial.cache, "reports_cache": True}
    if trial.cache != usual.cache:
        text += f", but only with {trial.cache}"
    if trial.minimum != usual.minimum:
        text += f"; none were of {usual.last.tokens:,}"
        observed["min_tokens"] = trial.minimum
    return Finding("cache", "ok", text, observed)


def _judge_miss(trial: _Trial, cut_short: str) -> Finding:
    first, last = trial.first, trial.last
    if not last.tokens:
        text = "no usage is reported"
    else:
        text = f"no read is reported for a prefix of {last.tokens:,} tokens that came again and again"
    if last.reply.usage and last.reply.usage.cache_write >= trial.minimum / 2:
        cause = "Does a gateway spread calls over several accounts or regions?"
        return Finding("cache", "failed", f"{text}, and each time it was billed as a write. {cause}")
    if cut_short:
        return Finding("cache", "cannot tell", f"{text}. Nothing else was tried: {cut_short}")
    if first.seconds > max(1, last.seconds * _TELLING_SPEED_UP):
        text += (
            f". The repeat took {last.seconds:.1f} s against {first.seconds:.1f} s, which suggests a cache"
        )
    else:
        text += ": it has no cache, or does not report it"
    return Finding("cache", "cannot tell", text, {"reports_cache": False})


async def _check_place(prober: Prober, trial: _Trial) -> Finding:
    """Some servers join a late system message to the first one, and so break the prefix."""
    check = "late system's place"
    if not trial.is_hit:
        return Finding(check, "cannot tell", "only a reported cache hit would show that it is not moved up")
    for _ in range(2):  # one miss may be chance
        prompt = prober.prompts.followed(_with_new_tail(prober, trial.prefix), ("system", filler(8)))
        if trial.is_read_by(await prober.answered(prompt)):
            return Finding(check, "ok", "the prefix before it is still read", {"late_system": True})
    for _ in range(2):  # a server that keeps only its last prompt must first be given the prefix again
        if trial.is_read_by(await prober.answered(_with_new_tail(prober, trial.prefix))):
            text = "the server moves it up, which breaks the prefix"
            return Finding(check, "ok", text, {"late_system": False})
    return Finding(check, "cannot tell", "the cache stopped hitting, without the message too")
