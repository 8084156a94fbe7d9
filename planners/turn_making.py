"""What will be remembered of a request, and how it compares with the one before it."""

from msgspec import Struct
from msgspec.structs import replace

from planners import baseline, pauses, payoff
from planners.editors.tools import toolset
from planners.edits import Edits
from planners.epoch import epoch
from planners.finishers.bearings import Bearings
from planners.finishers.cache_key import FIELD
from planners.observation import Observation, observe
from planners.recognition import Lineage
from planners.render import Draft
from planners.situation import Situation
from planners.turn import SHORT, TURN_VERSION, Pauses, Turn, fixed_traces, outline
from providers.hashing import digest
from providers.profile import Profile
from providers.prompt import Prompt

_REWRITTEN_DEPTH = 128  # messages among which we can tell where a client has rewritten its history


class Comparison(Struct, frozen=True):
    turn: Turn
    received: Observation
    sent: Observation


def bearings_for(situation: Situation, edits: Edits, sent: Prompt, scale: float) -> Bearings:
    previous = situation.lineage.previous
    shared = previous.sent.shared_messages(sent.messages) if previous else 0
    long_ttl = situation.policy.long_ttl and _pauses(situation).long
    loss = payoff.loss_of(situation, sent, long_ttl)
    return Bearings(
        edits=edits,
        epoch=epoch(situation, sent, edits),
        scale=scale,
        shared=shared,
        rewrites=_rewrites(situation),
        long_ttl=long_ttl,
        loss=loss,
        horizon=payoff.horizon(situation, sent, loss, shared),
    )


def is_cold(situation: Situation, sent: Prompt) -> bool:
    """Whether the provider will have to read the whole history again, whatever we do."""
    before = situation.lineage.previous or situation.lineage.parent
    if before is None or before.has_expired(situation.now):
        return True
    same_cache = (before.upstream, before.model) == (situation.upstream, situation.model)
    return not same_cache or (before.sent.tools, before.sent.system) != fixed_traces(sent)


def compare(situation: Situation, bearings: Bearings, draft: Draft) -> Comparison:
    prompt, profile, now = situation.prompt, situation.profile, situation.now
    previous = _as_last_seen(situation.lineage)
    turn = _turn(situation, bearings, draft)
    lifetime = lifetime_seconds(profile, prompt)
    lapsed = bool(previous and lifetime and now > previous.time + lifetime)
    received = observe(previous, turn, "received", prompt, lapsed)
    sent = observe(previous, turn, "sent", draft.prompt, bool(previous and previous.has_expired(now)))
    if previous and previous.unanswered_reset and sent.reset == "none":
        sent = Observation(previous.unanswered_reset)
    ends = baseline.written_ends(situation, received, lifetime)
    return Comparison(replace(turn, direct_ends=ends, unanswered_reset=sent.reset), received, sent)


def _as_last_seen(lineage: Lineage) -> Turn | None:
    """A rewritten history is found by an old request. All but its messages may have changed since."""
    previous, latest = lineage.previous, lineage.latest
    if previous is None or latest is None or latest.time <= previous.time:
        return previous
    return replace(
        latest,
        received=replace(previous.received, tools=latest.received.tools, system=latest.received.system),
        sent=replace(previous.sent, tools=latest.sent.tools, system=latest.sent.system),
        compaction=previous.compaction,
        unanswered_reset=previous.unanswered_reset,
    )


def lifetime_seconds(profile: Profile, prompt: Prompt) -> int | None:
    long = profile.long_lifetime
    if long and profile.cache == "markers" and prompt.marks[-1:] == [long.name]:
        return long.seconds
    options = prompt.value("prompt_cache_options")
    if long and isinstance(options, dict) and options.get("ttl") == long.name:
        return long.seconds
    return profile.lifetime.seconds if profile.lifetime else None


def _turn(situation: Situation, bearings: Bearings, draft: Draft) -> Turn:
    prompt, sent, lineage = situation.prompt, draft.prompt, situation.lineage
    previous, compaction = lineage.previous, bearings.edits.compaction
    received = outline(prompt)
    unchanged = sent.messages is prompt.messages and sent.fixed_digest == prompt.fixed_digest
    depth = _REWRITTEN_DEPTH if situation.rewrote_history else 0
    lifetime = lifetime_seconds(situation.profile, sent)
    return Turn(
        version=TURN_VERSION,
        conversation=situation.conversation,
        time=situation.now,
        calls=previous.calls + (not lineage.repeat) if previous else 1,
        identity=situation.hints.identity,
        variant=situation.variant,
        template=situation.system.template,
        values=situation.system.value_ids,
        toolset=toolset(prompt),
        project=situation.hints.project,
        generation=lineage.generation,
        unique_from=lineage.unique_from,
        asked=0,
        branches=lineage.branches,
        novel=previous is None and situation.habit is None,
        dialect=prompt.dialect.name,
        upstream=situation.upstream,
        model=situation.model,
        received=received,
        sent=received if unchanged and not depth else outline(sent, depth),
        provisional=_provisional(situation, bearings.edits, sent),
        compaction=compaction.id if compaction else "",
        key=_key(sent, *draft.headers.values()),
        client_key=_key(prompt),
        settings=prompt.dialect.settings_digest(prompt)[:SHORT],
        caching=situation.hints.caching,
        warm_until=situation.now + lifetime if lifetime else None,
        rewrites=bearings.rewrites,
        lost=bool(bearings.loss),
        unwritten=_is_unwritten(situation, bearings),
        pauses=_pauses(situation),
        tokens=round(sent.tokens * bearings.scale),
        scale=previous.scale if previous and previous.model == situation.model else 1.0,
        spent=previous.spent if previous else 0,
    )


def _provisional(situation: Situation, edits: Edits, sent: Prompt) -> int:
    if situation.lineage.certain or not edits.records:
        return 0
    newest = range(sent.messages.newest_exchange, len(sent.messages))
    return next((index for index in newest if sent.messages[index].ours == "records"), 0)


def _key(prompt: Prompt, *headers: str) -> bytes:
    field = prompt.fields.get(FIELD, b"null")
    return b"" if field == b"null" and not headers else digest(field, *headers)[:SHORT]


def _is_unwritten(situation: Situation, bearings: Bearings) -> bool:
    prompt, cache = situation.prompt, situation.profile.cache
    held_back = (cache != "automatic" and situation.one_shot) or (cache == "markers" and bearings.horizon)
    return bool(held_back) and not (prompt.messages.marked or prompt.dialect.request_marks(prompt))


def _pauses(situation: Situation) -> Pauses:
    return pauses.after(situation.lineage.previous, situation.profile, situation.now)


def _rewrites(situation: Situation) -> bool:
    lineage, previous = situation.lineage, situation.lineage.previous
    if previous is None:
        return False
    return previous.rewrites or (lineage.reach < previous.received.count and not lineage.rewound)
