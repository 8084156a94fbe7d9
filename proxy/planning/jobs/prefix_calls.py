"""Internal calls on a conversation's own prefix, with the caller's credential."""

from planners.edits.render import serialise
from planners.plan import Plan
from providers.prompt import Prompt
from proxy.internal_calls import InternalCall
from proxy.planning.call import Call
from proxy.report import Report


def make_prefix_call(
    call: Call, plan: Plan, prompt: Prompt, job: str, purpose: str, path: str = ""
) -> InternalCall:
    context, dialect, parsed = plan.context, prompt.dialect, call.request.parsed
    if context.model != parsed.model:
        prompt = dialect.with_model(prompt, context.model)
    return InternalCall(
        client=call.target.client,
        dialect=dialect,
        profile=context.profile,
        path=path or dialect.path,
        body=serialise(context, prompt),
        headers=plan.draft.headers | dialect.feature_headers(prompt, parsed.headers),
        tokens=round(prompt.tokens * plan.draft.scale),
        report=Report(
            plan="",
            time=0,
            tenant=context.tenant,
            conversation=context.conversation,
            epoch=plan.epoch.hex(),
            upstream=context.upstream,
            kind=call.target.kind,
            model=context.model,
            dialect=dialect.name,
            mode=context.hints.mode,
            purpose=purpose,
            identity=job,
        ),
    )
