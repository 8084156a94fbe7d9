"""Requests that are relayed and accounted, but not edited."""

from planners.turn import SHORT
from providers import rawjson
from proxy.plan_id import new_plan_id
from proxy.planning.contract import Outgoing, Target
from proxy.planning.outgoing import lanes, response_headers
from proxy.planning.plan import Plan, Request
from proxy.report import Report


def new_report(request: Request, target: Target, now: float) -> Report:
    received, hints = request.received, request.received.hints
    return Report(
        plan=new_plan_id(now),
        time=now,
        tenant=received.tenant,
        conversation=request.conversation,
        upstream=target.name,
        kind=target.kind,
        model=target.model,
        dialect=received.dialect.name,
        mode=hints.mode,
        purpose=hints.purpose,
        scope=hints.scope,
        identity=hints.identity[:SHORT].hex() if hints.named else "",
        messages=len(received.prompt.messages) if received.prompt else 0,
        received_bytes=len(received.body),
        received_tokens=received.tokens,
    )


def relayed_plan(request: Request, target: Target, report: Report) -> Plan:
    received, body = request.received, request.received.body
    if target.model != received.model:
        body = rawjson.replaced(body, ("model",), rawjson.dumps(target.model))
    report.sent_bytes, report.edits, report.changes = len(body), [], []
    report.lanes = lanes(received.prompt, 1) if received.prompt else {"messages": received.tokens}
    return Plan(
        request=request, target=target, report=report, outgoing=Outgoing(body, {}, response_headers(report))
    )
