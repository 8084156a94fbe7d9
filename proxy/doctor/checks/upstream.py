"""An upstream's address, by its model list, which costs nothing."""

from typing import NamedTuple

from providers.profiles.model_list import LIST_PATH, listed_kind, listed_names
from proxy.doctor.findings import Finding
from proxy.doctor.prober import explain
from proxy.doctor.targets import Target
from proxy.errors import CallFailed
from proxy.replay.notes import counted
from proxy.upstream.dispatch import Dispatcher
from proxy.upstream.standalone import key_variable, own_client

LIST_SECONDS = 30


class Listing(NamedTuple):
    """A model list, and what asking for it showed."""

    findings: list[Finding]
    body: bytes = b""
    is_unreachable: bool = False


async def check_upstream(dispatcher: Dispatcher, target: Target) -> Listing:
    upstream = target.upstream
    dialect = target.dialects_for("")[0]
    try:
        client = own_client(dispatcher, upstream, dialect, "", target.key)
        body = await client.get(LIST_PATH, LIST_SECONDS)
    except CallFailed as error:
        return _explain_missing_list(error, target)
    if not (names := listed_names(body)):
        return Listing([Finding("address", "cannot tell", "it answers, but lists no model")])
    findings = [Finding("address", "ok", f"it lists {counted(len(names), 'model')}")]
    if (kind := listed_kind(body)) and kind != upstream.kind:
        findings.append(
            Finding("kind", "warning", f"its list looks like {kind}'s: {_set_kind(target, kind)}")
        )
    return Listing(findings, body)


def give_key(target: Target) -> str:
    if variable := key_variable(target.upstream):
        return f"set {variable}"
    return f"give one with --key-env {target.upstream.name}=VARIABLE"


def _explain_missing_list(error: CallFailed, target: Target) -> Listing:
    words = explain(error, target)
    if error.transport == "connect":
        text = "no connection could be made: check the host, the port, the certificate and any proxy"
        return Listing([Finding("address", "failed", text)], is_unreachable=True)
    if not error.failure:
        return Listing([Finding("address", "cannot tell", f"no model list: {words}")])
    if error.failure.kind == "auth" and not target.models:  # a key may serve models, and not list them
        remedy = "" if target.key else f": {give_key(target)}"
        return Listing([Finding("credential", "failed", words + remedy)])
    return Listing([Finding("address", "ok", f"it answers, but gives no model list ({words})")])


def _set_kind(target: Target, kind: str) -> str:
    name = target.upstream.name
    if setting := {"default": "upstream_kind", "background": "background_kind"}.get(name):
        return f'set `{setting} = "{kind}"`'
    return f'give it an [[upstreams]] table with `kind = "{kind}"`'
