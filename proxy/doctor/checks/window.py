"""A model's window: from the upstream's model list, or else from a prompt that may not fit it."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import chain

from providers.content import Role
from providers.profiles.catalog import Catalog
from providers.profiles.model_list import entry_path, listed_window
from proxy.doctor.checks.upstream import LIST_SECONDS
from proxy.doctor.findings import Finding, Status
from proxy.doctor.prober import Prober
from proxy.doctor.prompts import QUESTION, filler
from proxy.errors import CallFailed

_CHECK = "window"
_MESSAGE_WORDS = 100  # a server drops whole messages, so this is how exactly it shows its window
_LEAST_MESSAGES = 10
_WHOLE = 0.9  # of the words that were sent


async def check_window(prober: Prober, probe_tokens: int) -> AsyncIterator[Finding]:
    profile = prober.profile
    if listed := await _ask_list(prober):
        yield _compare(prober, listed, f"the model list gives {listed:,} tokens", is_found_by_proxy=True)
    elif profile.window and not prober.is_free and profile.window > probe_tokens:
        text = f"the upstream states none, and the profile's {profile.window:,} tokens were not tried"
        yield Finding(_CHECK, "cannot tell", text)
    else:
        yield await _overfill(prober, probe_tokens)


async def _ask_list(prober: Prober) -> int | None:
    window = listed_window(prober.model_list, prober.model, prober.profile)
    if not window and (path := entry_path(prober.model_list, prober.model)):
        with suppress(CallFailed):
            window = listed_window(await prober.client.get(path, LIST_SECONDS), prober.model, prober.profile)
    return window


async def _overfill(prober: Prober, tokens: int) -> Finding:
    count = max(tokens // _MESSAGE_WORDS, _LEAST_MESSAGES)
    exchanges: list[list[tuple[Role, str]]] = [
        [("assistant", "OK"), ("user", filler(tokens // count))] for _ in range(count)
    ]
    opening = prober.prompts.fresh("Ignore the words that follow.")
    answer = await prober.send(
        prober.prompts.followed(opening, *chain(*exchanges), ("assistant", "OK"), ("user", QUESTION))
    )
    failure = answer.reply.failure
    if failure and failure.kind == "overflow" and failure.limit:
        return _compare(prober, failure.limit, f"an overflow error gives {failure.limit:,} tokens")
    if failure and failure.kind == "overflow":
        text = f"{tokens:,} tokens do not fit, and the error gives no figure; try a lower --window-probe"
        return Finding(_CHECK, "warning" if (prober.profile.window or 0) >= tokens else "cannot tell", text)
    if answer.error:
        return Finding(_CHECK, "cannot tell", answer.error)
    if not (prober.counts_tokens and answer.tokens):
        return Finding(_CHECK, "cannot tell", "no token count shows whether a long prompt arrives whole")
    if answer.tokens >= tokens * _WHOLE:
        text = f"it states none, and takes {answer.tokens:,} tokens whole; --window-probe tries more"
        return Finding(_CHECK, "cannot tell", text)
    text = f"of over {tokens:,} tokens it kept {answer.tokens:,}, and dropped the rest without an error"
    finding = _compare(prober, answer.tokens // 100 * 100 or answer.tokens, text, slack=2 * _MESSAGE_WORDS)
    return Finding(_CHECK, finding.status, finding.text, {**finding.observed, "truncates": True})


def _compare(
    prober: Prober, window: int, text: str, *, is_found_by_proxy: bool = False, slack: int = 0
) -> Finding:
    """A smaller window that the operator set is taken to be meant."""
    profile, everywhere = prober.profile, prober.settings.window
    built_in = Catalog((), time.time).profile(prober.kind, prober.model, prober.dialect.name)
    status: Status = "ok"
    if everywhere:
        status = "warning" if everywhere > window + slack else "ok"
        return Finding(_CHECK, status, f"{text}; the setting `window` says {everywhere:,}")
    if is_found_by_proxy and (profile.lists_window or not profile.window):
        return Finding(_CHECK, status, text)
    if profile.window and profile.window != built_in.window and profile.window <= window + slack:
        return Finding(_CHECK, status, f"{text}; yours is {profile.window:,}")
    return Finding(_CHECK, status, text, {"window": window})
