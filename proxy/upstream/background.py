"""The model that the operator configured for summaries and memory."""

import time
from collections.abc import Callable

from providers.catalog import Catalog
from providers.dialects import BY_NAME
from providers.prices import cost
from providers.reply import Reply
from providers.tokens import BYTES_PER_TOKEN
from providers.usage import Usage
from proxy.plan_id import new_plan_id
from proxy.planning.contract import CallFailed
from proxy.report import Report, Reporter
from proxy.settings.upstreams import UpstreamEntry, UpstreamSettings
from proxy.upstream.dispatch import Dispatcher
from proxy.upstream.own_calls import UpstreamCalls
from proxy.upstream.routing import Destination, Routes, Upstream

_TIMEOUT = 120


class ConfiguredModel:
    def __init__(
        self,
        dialect: str,
        destination: Destination,
        dispatcher: Dispatcher,
        catalog: Catalog,
        report: Reporter,
        clock: Callable[[], float],
    ) -> None:
        self._dialect = BY_NAME[dialect]
        self._destination, self._dispatcher, self._catalog = destination, dispatcher, catalog
        self._report, self._clock = report, clock
        self._headers = {"content-type": "application/json", **destination.credentials}
        if dialect == "messages":
            self._headers["anthropic-version"] = "2023-06-01"

    async def ask(self, instructions: str, text: str, *, tenant: str, job: str, max_tokens: int) -> str:
        body = self._dialect.ask(self._destination.model, instructions, text, max_tokens)
        calls = UpstreamCalls(self._dispatcher, self._destination, self._headers, tenant)
        began, reply = time.perf_counter(), None
        try:
            reply = self._dialect.replies.read(await calls.post(self._dialect.path, body, {}, _TIMEOUT))
        finally:
            self._account(tenant, job, len(body), reply, time.perf_counter() - began)
        if reply.failure or not reply.text.strip():
            raise CallFailed("the background model gave no text")
        return reply.text

    def _account(self, tenant: str, job: str, sent: int, reply: Reply | None, seconds: float) -> None:
        upstream, model, now = self._destination.upstream, self._destination.model, self._clock()
        usage = Usage(source="estimated")
        if reply:
            plain, output = round(sent / BYTES_PER_TOKEN), round(reply.output_bytes / BYTES_PER_TOKEN)
            usage = reply.usage or Usage(plain=plain, output=output, source="estimated")
        self._report(
            Report(
                plan=new_plan_id(now),
                time=now,
                tenant=tenant,
                upstream=upstream.name,
                kind=upstream.kind,
                model=model,
                dialect=self._dialect.name,
                purpose="compaction" if job.startswith(("summar", "compact")) else "extraction",
                scope="detached",
                identity=job,
                own=True,
                status=200 if reply else 502,
                ending="done" if reply else "upstream_error",
                seconds=seconds,
                sent_bytes=sent,
                usage=usage,
                cost=cost(self._catalog.profile(upstream.kind, model, self._dialect.name), usage),
            )
        )


def background_model(
    settings: UpstreamSettings,
    routes: Routes,
    dispatcher: Dispatcher,
    catalog: Catalog,
    report: Reporter,
    clock: Callable[[], float],
) -> ConfiguredModel | None:
    """None without a model and a key of its own: a caller's credential is never borrowed for this."""
    model, key = settings.background_model, settings.background_key
    if not (model and key):
        return None
    dialect = settings.background_dialect or ("messages" if model.startswith("claude") else "chat")
    if settings.background_url:
        entry = UpstreamEntry(name="background", url=settings.background_url, kind=settings.background_kind)
        upstream = routes.upstreams.setdefault(entry.name, Upstream(entry, settings, clock))
    else:
        upstream = routes.primary(dialect, model)
    destination = Destination(upstream, model, upstream.key_headers(key, dialect))
    return ConfiguredModel(dialect, destination, dispatcher, catalog, report, clock)
