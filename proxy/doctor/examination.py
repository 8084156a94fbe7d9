"""One run: the installation, each upstream, and then each model."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from providers.dialects import BY_NAME
from providers.profiles.model_list import listed_names
from proxy.doctor.budget import Budget, NotAffordable
from proxy.doctor.checks import cache, fields, installation, price, reply, roles, upstream, window
from proxy.doctor.findings import Finding, Section
from proxy.doctor.prober import Inconclusive, Prober
from proxy.doctor.targets import MOST_LISTED, Target
from proxy.errors import CallFailed
from proxy.settings import Settings
from proxy.upstream.dispatch import Dispatcher
from proxy.upstream.standalone import own_client

Check = Callable[[Prober], AsyncIterator[Finding]]


@dataclass
class Examination:
    """It gathers findings in `sections`, so that an interrupted run can still report them."""

    settings: Settings
    dispatcher: Dispatcher
    budget: Budget
    window_probe: int
    show_progress: Callable[[str], None]
    sections: list[Section] = field(default_factory=list)
    examined: list[tuple[Prober, Section]] = field(default_factory=list)

    async def run(self, targets: Sequence[Target], dialects: Sequence[str]) -> None:
        """With no `dialects`, each model is checked in the first one in which it answers."""
        own = self._add_section("This installation").findings
        own += [await installation.check_store(self.settings), await installation.check_vocabulary()]
        for target in targets:
            await self._reach(target, target.dialects or dialects)
        # The cheap checks of every model go first, so that one model's dear ones cannot starve them.
        checks: dict[str, Check] = {
            roles.LATE_SYSTEM: roles.check_roles,
            "cache key": fields.check_cache_key,
            "cache markers": fields.check_markers,
            "prewarming": fields.check_prewarm,
            "stream usage": fields.check_stream_usage,
            "cache": cache.check_cache,
            "tools": fields.check_tools,
            "window": partial(window.check_window, probe_tokens=self.window_probe),
            "price": price.check_price,
        }
        for name, check in checks.items():
            for prober, section in self.examined:
                await self._run_check(name, check, prober, section)

    async def _reach(self, target: Target, dialects: Sequence[str]) -> None:
        own = target.upstream
        section = self._add_section(f"Upstream {own.name}: {own.origin}, of kind {own.kind}")
        if not target.is_in_use:
            text = f"it has no key: {upstream.give_key(target)}"
            section.findings.append(Finding("address", "failed" if target.models else "not checked", text))
            return
        self.show_progress(section.title)
        listing = await upstream.check_upstream(self.dispatcher, target)
        section.findings += listing.findings
        if listing.is_unreachable:
            return
        listed = listed_names(listing.body)
        if not (models := target.choose_models(listed)):
            example = f"{own.name}={listed[0] if listed else 'MODEL'}"
            cause = f"it lists more than {MOST_LISTED}, so name" if len(listed) > MOST_LISTED else "name"
            text = f"{cause} those that you use, as in `prefixd doctor {example}`"
            section.findings.append(Finding("models", "not checked", text))
        for model in models:
            for options in [[name] for name in dialects] or [target.dialects_for(model)]:
                await self._greet(target, model, options, listing.body)

    async def _greet(self, target: Target, model: str, dialects: Sequence[str], model_list: bytes) -> None:
        """If it answers in none of these dialects, the failure of the first is reported."""
        tried = []
        for dialect in dialects:
            tried.append(section := Section(f"Model {model} at {target.upstream.name}, on {dialect}"))
            try:
                client = own_client(self.dispatcher, target.upstream, dialect, model, target.key)
            except CallFailed as error:
                section.findings.append(Finding("reply", "failed", str(error)))
                continue
            prober = Prober(self.settings, self.budget, target, client, BY_NAME[dialect])
            prober.model_list = model_list
            await self._run_check("reply", reply.check_reply, prober, section)
            if section.findings[0].status == "ok":
                self.sections.append(section)
                self.examined.append((prober, section))
                return
            if section.findings[0].status != "failed" or prober.is_out_of_reach:
                break
        self.sections.append(tried[0] if tried[-1].findings[0].status == "failed" else tried[-1])

    async def _run_check(self, name: str, check: Check, prober: Prober, section: Section) -> None:
        self.show_progress(f"{section.title}: {name}")
        try:
            async for finding in check(prober):
                section.findings.append(prober.adopt(finding))
        except NotAffordable as error:
            section.findings.append(Finding(_unfinished(name, section), "not checked", str(error)))
        except Inconclusive as error:
            section.findings.append(Finding(_unfinished(name, section), "cannot tell", str(error)))

    def _add_section(self, title: str) -> Section:
        self.sections.append(Section(title))
        return self.sections[-1]


def _unfinished(name: str, section: Section) -> str:
    return f"{name}, further" if any(finding.check == name for finding in section.findings) else name
