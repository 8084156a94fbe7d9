"""The kinds of failed call, each with what to do about it."""

from proxy.journal.wording import Cause
from proxy.report import Report

FAILURES = {
    "auth": Cause(
        "The provider refused the credential",
        "Check the API key that the client sends, or the one configured for this upstream, and that it may "
        "use this model.",
    ),
    "quota": Cause(
        "The provider's account is out of credit",
        "Add credit or raise the spending limit at the provider. A retry will not help.",
    ),
    "rate_limit": Cause(
        "The provider's rate limit was reached",
        "Slow the client, or have prefixd pace it with `upstream_rpm` and `upstream_tpm`.",
    ),
    "not_found": Cause(
        "The provider does not know the model or the route",
        "Check the model's name, and that `upstreams` sends it to a server that has it.",
    ),
    "overflow": Cause(
        "The prompt does not fit the model's window",
        "Shorten the newest messages or the tools, or set `--max-tokens` so that history is compacted "
        "earlier. `observe` mode compacts nothing.",
    ),
    "too_large": Cause(
        "The request has too many bytes for the provider",
        "Send fewer or smaller images and files, or set `--max-bytes` below the provider's limit.",
    ),
    "invalid": Cause(
        "The provider refused the request",
        "Its reason is in the error that the client got. To rule out prefixd's edits, send the request "
        "again with `x-prefixd-mode: observe`.",
    ),
    "server": Cause(
        "The provider failed or was overloaded",
        "Try again. `retry_on` has prefixd do that, and `fallbacks` moves such calls to another upstream.",
    ),
    "unreachable": Cause(
        "The upstream could not be reached",
        "Check its address, and that prefixd's network can reach it.",
    ),
    "no_answer": Cause(
        "The upstream gave no usable answer",
        "It timed out, dropped the connection or sent too much. Try again, and stream long replies.",
    ),
    "broken_stream": Cause(
        "The reply broke off",
        "The client must send the request again: prefixd never retries once a reply has begun.",
    ),
    "fallback": Cause(
        "The call moved on to another upstream",
        "The client did not see this failure, but the next upstream has a cache of its own. Check the health "
        "of this one.",
    ),
    "circuit_open": Cause(
        "prefixd is resting a failing upstream",
        "Calls go out again when a probe succeeds. `fallbacks` would move them to another upstream.",
    ),
    "throttled": Cause(
        "A limit of prefixd's own was reached",
        "Slow the client, or raise the limit that the call's ending names. `upstream_busy` stands for "
        "`upstream_max_active`.",
    ),
    "no_credentials": Cause(
        "prefixd could not sign in to the cloud", "Check the cloud account that prefixd runs under."
    ),
    "refused": Cause(
        "prefixd refused the request, for want of a checkpoint",
        "`checkpoint_required` is on. Provide a working checkpoint provider, or turn it off.",
    ),
    "client_left": Cause(
        "The client left before the reply",
        "If it was not cancelled on purpose, raise the client's timeout. The provider may still bill it.",
    ),
    "shutdown": Cause(
        "prefixd shut down during the call", "Raise `drain_seconds` above the time that your calls take."
    ),
    "internal_error": Cause(
        "prefixd failed", "This is a bug in prefixd. The log has the traceback, under the call's plan id."
    ),
    "own": Cause(
        "A call of prefixd's own failed",
        "No client's request failed with it. If it recurs, check the background model and its key.",
    ),
}

_BY_ENDING = {
    "upstream_connect": "unreachable",
    "client_left_waiting": "client_left",
    **dict.fromkeys(("upstream_timeout", "upstream_reset", "upstream_oversize"), "no_answer"),
    **dict.fromkeys(("stream_timeout", "stream_reset", "stream_oversize"), "broken_stream"),
    **dict.fromkeys(
        ("upstream_busy", "upstream_rpm", "upstream_tpm", "tenant_rpm", "tenant_tpm"), "throttled"
    ),
}
_BY_STATUS = {
    200: "broken_stream",
    401: "auth",
    402: "quota",
    403: "auth",
    404: "not_found",
    413: "too_large",
    429: "rate_limit",
}


def failure_kind(report: Report) -> str:
    """Of a call that failed. The status decides where the provider's error said nothing more exact."""
    if report.own:
        return "own"
    if (kind := _BY_ENDING.get(report.ending, report.ending)) in FAILURES:
        return kind
    if report.error in FAILURES and report.error != "invalid":
        return report.error
    return _BY_STATUS.get(report.status, "server" if report.status >= 500 else "invalid")
