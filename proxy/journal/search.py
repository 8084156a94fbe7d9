"""Finds what a person has typed or pasted: a plan's id, a conversation's, or the name of a session."""

import re
from typing import NamedTuple

from planners.conversation.hints import MAX_VALUE, read_hints, session_digest
from planners.conversation.turn import SHORT
from proxy.journal.conversations import History, read_history
from proxy.journal.reader import Reader
from proxy.report import Report

MOST_CONVERSATIONS = 20
_QUOTES = "\"'`“”‘’<>,;."  # noqa: RUF001


class Found(NamedTuple):
    plan: Report | None
    conversations: list[History]  # the most recently active first
    more: bool = False  # a session has older conversations too


async def search(reader: Reader, tenant: str | None, typed: str) -> Found:
    """An id may come in any case, in quotes, or after the name of its header."""
    typed = typed.strip()
    name = re.split(r"[\s:=]", typed)[-1].strip(_QUOTES).lower()
    if name and (report := await reader.plan(tenant, name)):
        return Found(report, [])
    if name and (history := await read_history(reader, tenant, name)):
        return Found(None, [history])
    named = await _of_session(reader, tenant, typed) or await _of_session(
        reader, tenant, typed.strip(_QUOTES)
    )
    histories = [await read_history(reader, *each) for each in named[:MOST_CONVERSATIONS]]
    newest_first = sorted(filter(None, histories), key=lambda history: -history.reports[-1].time)
    return Found(None, newest_first, len(named) > MOST_CONVERSATIONS)


async def _of_session(reader: Reader, tenant: str | None, session: str) -> list[tuple[str, str]]:
    """Each conversation with its tenant."""
    if not 0 < len(session) <= MAX_VALUE:
        return []
    if indexed := await reader.session(tenant, session_digest(session)):
        return indexed
    # The first release kept only the identity, which is a hash of the session with other headers.
    identity = read_hints({"x-prefixd-session": session}, "plan").identity[:SHORT].hex()
    listed = await reader.activities(tenant)
    return list(dict.fromkeys((one.tenant, one.conversation) for one in listed if one.identity == identity))
