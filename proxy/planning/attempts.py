"""The three kinds of attempt: planned, relayed as it came, and refused for want of a checkpoint."""

from planners.context import PlanContext
from planners.conversation.chain import ChainedPlan
from planners.draft import Draft, GuardResult
from planners.edits.render import serialise
from planners.plan import Plan
from providers.util import rawjson
from proxy.checkpoints import blocked_message
from proxy.errors import Rejected
from proxy.planning.call import Attempt, Call
from proxy.planning.interface import Outcome, Outgoing
from proxy.planning.reporting import response_headers
from proxy.store.tenants import is_credential_hash

_UNSEEN_HISTORY = (
    "BLOCKED_MISSING_PREREQUISITE: the provider would drop history that has no checkpoint, and "
    "`checkpoint_required` forbids that. Send the whole history with each request and leave compaction to "
    "prefixd, or turn `checkpoint_required` off."
)
_NO_GUARD = GuardResult()
UNSENT = Attempt(Outgoing(b"", {}))  # for a call that ends before it is planned


def make_planned(call: Call, plan: Plan, *, managed: bool) -> Attempt:
    parsed, context, draft = call.request.parsed, plan.context, plan.draft
    sent, dialect = draft.prompt, parsed.dialect
    if call.target.model != parsed.model:
        sent = dialect.with_model(sent, call.target.model)
    outgoing = Outgoing(
        context.prompt.splice_fields(parsed.body, sent) or serialise(context, sent),
        response_headers(call, plan),
        draft.headers | dialect.feature_headers(sent, parsed.headers),
        hide_usage="stream_usage" in draft.names,
        # Without an id to go by, the reply's words help to tell this conversation from its look-alikes.
        wants_text=not context.match.proven
        and bool(draft.edits.records or context.opens or context.policy.hold_window),
    )
    return Attempt(outgoing, plan, managed, guard=draft.guard)


def make_count(call: Call, context: PlanContext, draft: Draft) -> Outgoing:
    headers = context.prompt.dialect.feature_headers(draft.prompt, call.request.parsed.headers)
    return Outgoing(serialise(context, draft.prompt), {}, headers)


def make_relayed(call: Call, chained: ChainedPlan | None = None) -> Attempt:
    parsed, body = call.request.parsed, call.request.parsed.body
    if call.target.model != parsed.model:
        named = parsed.dialect.model_fields(call.target.model)
        body = rawjson.replaced_all(body, {(key,): raw for key, raw in named.items()})
    return Attempt(Outgoing(body, response_headers(call, None, chained)), chained=chained)


def make_refused(call: Call, refusal: Rejected, guard: GuardResult = _NO_GUARD) -> Attempt:
    blocked = GuardResult(guard.limits, guard.trip, "blocked")
    return Attempt(Outgoing(b"", response_headers(call, None)), refusal=refusal, guard=blocked)


def unseen_history() -> Rejected:
    return Rejected(400, _UNSEEN_HISTORY, "checkpoint_required")


def missing_checkpoint(context: PlanContext, draft: Draft) -> Rejected | None:
    """The refusal that `checkpoint_required` calls for, if any."""
    if not context.policy.checkpoint_required:
        return None
    if draft.guard.obstacle:
        return Rejected(400, blocked_message(draft.guard.obstacle), "checkpoint_required")
    return None if draft.prompt.dialect.without_provider_compaction(draft.prompt) else unseen_history()


def suppress_provider_compaction(context: PlanContext, draft: Draft) -> Draft:
    """Under `checkpoint_required` the provider may not drop history either."""
    if not context.policy.checkpoint_required:
        return draft
    held = draft.prompt.dialect.without_provider_compaction(draft.prompt) or draft.prompt
    return draft if held is draft.prompt else draft.with_prompt(held, "native_compaction_suppressed")


def is_worth_keeping(call: Call, outcome: Outcome) -> bool:
    """Whether to keep what a call stored.

    One that got no answer may still have been cached, so its edits stay, unless its API key has never
    worked: made-up keys must not fill the store.
    """
    stored = call.request.stored
    if outcome.answered or outcome.refused or stored is None:
        return outcome.answered
    own_parent = stored.match.parent and not stored.match.handed_over
    was_answered_before = bool(own_parent or stored.traffic or stored.model)
    return was_answered_before or not is_credential_hash(call.request.parsed.tenant)
