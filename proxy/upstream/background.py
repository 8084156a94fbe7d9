"""The model that the operator configured for summaries and memory."""

from collections.abc import Callable

from providers.dialects import BY_NAME
from providers.parsing.tokens import BYTES_PER_TOKEN
from providers.profiles.catalog import Catalog
from proxy.errors import CallFailed
from proxy.internal_calls import InternalCall, InternalCalls
from proxy.report import Report, Reporter
from proxy.settings.upstreams import UpstreamEntry, UpstreamSettings
from proxy.upstream.dispatch import Dispatcher
from proxy.upstream.internal_client import InternalClient, json_headers
from proxy.upstream.routing import Destination, Routes, Upstream

_TIMEOUT = 120


class ConfiguredModel:
    """A `BackgroundModel` at one destination."""

    def __init__(
        self,
        dialect: str,
        destination: Destination,
        dispatcher: Dispatcher,
        catalog: Catalog,
        calls: InternalCalls,
    ) -> None:
        self._dialect, self._destination = BY_NAME[dialect], destination
        self._dispatcher, self._catalog, self._calls = dispatcher, catalog, calls
        self._headers = json_headers(dialect, destination.credentials)

    async def ask(self, instructions: str, text: str, *, tenant: str, job: str, max_tokens: int) -> str:
        dialect, upstream, model = self._dialect, self._destination.upstream, self._destination.model
        body = dialect.ask(model, instructions, text, max_tokens)
        report = Report(
            plan="",
            time=0,
            tenant=tenant,
            upstream=upstream.name,
            kind=upstream.kind,
            model=model,
            dialect=dialect.name,
            purpose="compaction" if job.startswith(("summar", "compact")) else "extraction",
            identity=job,
        )
        call = InternalCall(
            client=InternalClient(self._dispatcher, self._destination, self._headers, tenant),
            dialect=dialect,
            profile=self._catalog.profile(upstream.kind, model, dialect.name),
            path=dialect.path,
            body=body,
            headers={},
            tokens=round(len(body) / BYTES_PER_TOKEN),
            report=report,
        )
        reply = (await self._calls.send(call, _TIMEOUT)).reply
        if reply.failure or not reply.text.strip():
            raise CallFailed("the background model gave no text")
        return reply.text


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
    return ConfiguredModel(dialect, destination, dispatcher, catalog, InternalCalls(report, clock))
