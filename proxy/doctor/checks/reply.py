"""The first call to a model: the credential, who answers, and whether the output limit holds."""

from collections.abc import AsyncIterator
from functools import partial

from proxy.doctor.checks.upstream import give_key
from proxy.doctor.findings import Finding, Status
from proxy.doctor.prober import Answer, Prober
from proxy.doctor.prompts import OUTPUT_LIMIT

# Its answer passes the limit, and yet ends by itself.
_COUNTING = "Continue this list up to 40, and then stop: 1, 2, 3, 4, 5,"
_COUNTING_TOKENS = 300
_SLACK = 8  # tokens


async def check_reply(prober: Prober) -> AsyncIterator[Finding]:
    """The first finding is `failed` if no other check can run."""
    field = prober.profile.output_limit_field
    first = answer = await _count(prober, field)
    keys = prober.dialect.output_limit_keys
    for other in (name for name in ("", *keys[1:]) if name != field):
        if answer.is_refusal or _is_past_limit(answer):
            retried = await _count(prober, other)
            if not (retried.error or _is_past_limit(retried)) or (answer.error and not retried.error):
                field, answer = other, retried
    if answer.error:
        is_keyless = answer.reply.failure and answer.reply.failure.kind == "auth" and not prober.target.key
        yield Finding(
            "reply", "failed", answer.error + (f": {give_key(prober.target)}" if is_keyless else "")
        )
        return
    credential = (
        "with the credential" if prober.target.key or prober.target.upstream.account else "with no key"
    )
    yield Finding("reply", "ok", f"it answers {credential}, in {answer.seconds:.1f} s")
    if prober.target.upstream.cloud and (url := prober.client.destination.url(prober.dialect.path, "")):
        yield Finding("other routes", "not checked", f"of this cloud's routes, only {url.path} is called")
    if finding := _find_model_behind(prober, answer.reply.model):
        yield finding
    name = f"`{field or keys[0]}`" if keys else "it"
    observed = {} if answer is first else {"output_limit_field": field}
    prober.is_unbounded = _is_past_limit(answer)
    yield Finding("output limit", *_judge_limit(answer, first, name), observed)


async def _count(prober: Prober, field: str) -> Answer:
    return await prober.send(prober.prompts.fresh(_COUNTING), limit_field=field, output=_COUNTING_TOKENS)


def _is_past_limit(answer: Answer) -> bool:
    return _output(answer) > OUTPUT_LIMIT + _SLACK


def _output(answer: Answer) -> int:
    return answer.reply.usage.output if answer.reply.usage else 0


def _judge_limit(answer: Answer, first: Answer, name: str) -> tuple[Status, str]:
    if _is_past_limit(answer):
        return (
            "warning",
            f"{name} is not kept to: {_output(answer)} tokens came, for a limit of {OUTPUT_LIMIT}",
        )
    if answer is not first:
        fate = f"refused ({first.error})" if first.error else "ignored"
        return "ok", f"{name} is taken, and the profile's field is {fate}"
    if _output(answer) >= OUTPUT_LIMIT - 1:
        return "ok", f"{name} cuts the answer off"
    cause = "the answer ended before the limit" if _output(answer) else "no usage is reported"
    return "cannot tell", f"{name} is accepted, but {cause}"


def _find_model_behind(prober: Prober, named: str) -> Finding | None:
    """For a deployment, or an alias of which no rule, built in or configured, says anything."""
    profile_of = partial(prober.catalog.profile, prober.kind, dialect=prober.dialect.name)
    if prober.profile.learns_model and not profile_of(named).unknown:
        prober.learn_model(named)
        return Finding("model", "ok", f"its replies name {named}, whose profile prefixd then uses")
    nameless = profile_of("")
    if prober.profile != nameless or profile_of(named) == nameless:
        return None
    return Finding(
        "model", "ok", f"its replies name {named}, which has a profile of its own", {"like": named}
    )
