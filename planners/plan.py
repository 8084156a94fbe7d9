"""The planners' output: a finished draft, compared with the previous request and ready to be stored."""

from msgspec import Struct
from msgspec.structs import replace

from planners.caching import baseline, ttl
from planners.caching.misses import Observation, as_last_seen, compute_epoch, observe, observe_slide
from planners.caching.write_policy import WritePolicy, find_provisional, is_tail_unwritten
from planners.context import PlanContext
from planners.conversation.turn import SHORT, TURN_VERSION, Turn, outline
from planners.conversation.window import is_sliding
from planners.draft import Draft
from planners.edits.ledger_format import Head
from providers.markers import MESSAGES
from providers.prompt import Prompt
from providers.util.hashing import digest
from providers.util.rawjson import dumps

_REWRITTEN_DEPTH = 128  # messages among which we can tell where a client has rewritten its history
_MOST_COPIED_BYTES = 1024  # a ledger entry this small travels in its turn too, to save a round trip


class Plan(Struct, frozen=True):
    """What was decided for one attempt."""

    context: PlanContext
    draft: Draft  # as it is sent
    head: Head  # the ledger entry that holds its edits
    epoch: bytes
    turn: Turn
    received: Observation  # how the client's own prompt compares with the one before
    sent: Observation
    extends: bool  # it would read all of the previous request, if that is still cached


def make_plan(context: PlanContext, policy: WritePolicy, draft: Draft, head: Head, entry: bytes) -> Plan:
    """`entry` is the ledger entry that this request made, if any."""
    prompt, now, previous = context.prompt, context.now, as_last_seen(context.match)
    turn = _make_turn(context, policy, draft, head.id, entry if len(entry) <= _MOST_COPIED_BYTES else b"")
    lifetime = ttl.lifetime_seconds(context.profile, prompt)
    lapsed = bool(previous and lifetime and now > previous.time + lifetime)
    received = observe(previous, turn, "received", prompt, lapsed)
    if context.unheld and received.reset == "none":
        received = observe_slide(context.unheld, prompt)
    sent = observe(previous, turn, "sent", draft.prompt, bool(previous and previous.has_expired(now)))
    if previous and previous.unanswered_reset and sent.reset == "none":
        sent = Observation(previous.unanswered_reset)
    ends = baseline.written_ends(context, received, lifetime)
    turn = replace(turn, direct_ends=ends, unanswered_reset=sent.reset)
    return Plan(context, draft, head, compute_epoch(context, draft), turn, received, sent, policy.extends)


def _make_turn(context: PlanContext, policy: WritePolicy, draft: Draft, head: str, entry: bytes) -> Turn:
    prompt, sent, match = context.prompt, draft.prompt, context.match
    previous, compaction = match.previous, draft.edits.compaction
    unchanged = sent.messages is prompt.messages and sent.fixed_digest == prompt.fixed_digest
    has_moved_text = draft.edits.moved_opening or (draft.edits.rearranged and draft.edits.rearranged.at)
    depth = _REWRITTEN_DEPTH if context.rewrote_history else 0
    received = outline(prompt, depth)
    lifetime = ttl.lifetime_seconds(context.profile, sent)
    return Turn(
        version=TURN_VERSION,
        conversation=context.conversation,
        time=context.now,
        calls=previous.calls + (not match.repeat) if previous else 1,
        identity=context.hints.identity,
        variant=context.variant,
        template=context.system.template,
        values=context.system.value_ids,
        toolset=context.toolset,
        project=context.hints.project,
        generation=match.generation,
        head=head,
        entry=entry,
        unique_from=match.unique_from,
        asked=0,
        branches=match.branches,
        novel=context.traffic is None,
        family=0 if previous else context.family,
        dialect=prompt.dialect.name,
        upstream=context.upstream,
        model=context.model,
        received=received,
        sent=received if unchanged else outline(sent, _REWRITTEN_DEPTH if has_moved_text else depth),
        provisional=find_provisional(context, draft),
        compaction=compaction.id if compaction else "",
        key=key_digest(sent, *draft.headers.values()),
        key_tenant=context.key_tenant,
        client_key=key_digest(prompt),
        settings=prompt.dialect.settings_digest(prompt)[:SHORT],
        each_setting=setting_digests(prompt),
        caching=context.hints.caching,
        warm_until=context.now + lifetime if lifetime else None,
        rewrites=policy.rewrites_tail,
        slides=is_sliding(context) or bool(previous and previous.slides),
        misses=policy.misses,
        written=policy.last_write.position + 1
        if policy.last_write and policy.last_write.lane == MESSAGES
        else 0,
        unwritten=is_tail_unwritten(context, policy),
        pauses=policy.pauses,
        markers=draft.markers,
        long_ttl="long_ttl" in draft.names,
        tokens=draft.tokens,
        scale=previous.scale if previous and previous.model == context.model else 1.0,
        spent=previous.spent if previous else 0,
        vetoed_at=draft.guard.vetoed_at,
    )


def setting_digests(prompt: Prompt) -> dict[str, bytes]:
    given = (item for item in prompt.dialect.prefix_settings(prompt, True).items() if item[1] is not None)
    return {name: digest(dumps(value, sort_keys=True))[:SHORT] for name, value in given}


def key_digest(prompt: Prompt, *headers: str) -> bytes:
    key = prompt.dialect.cache_key(prompt)
    return digest(key or b"null", *headers)[:SHORT] if key or headers else b""
