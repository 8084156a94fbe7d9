"""Calls to one model in one dialect, within the budget, and its profile as the findings amend it."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from providers.dialect import Dialect
from providers.profiles.catalog import Catalog
from providers.profiles.model_list import SELF_HOSTED
from providers.prompt import Prompt
from providers.replies.reply import Failure, Reply
from providers.replies.usage import Usage
from providers.replies.usage_fields import COST_HEADER, as_dollars
from proxy.doctor.budget import Budget, NotAffordable, dearest
from proxy.doctor.findings import Finding
from proxy.doctor.mending import heading_for
from proxy.doctor.prompts import OUTPUT_LIMIT, Prompts
from proxy.doctor.targets import Target
from proxy.errors import CallFailed
from proxy.settings import Settings
from proxy.upstream.internal_client import InternalClient
from proxy.verify.answers import Cost

_MARGIN = 1.4  # our count of tokens is made without the model's vocabulary
_TEMPLATE_TOKENS, _TOOL_TOKENS = 100, 700  # the provider's own text around a prompt, and around its tools
_SHOWN_CHARS = 200
_REFUSALS = ("invalid", "late_system", "role_order")


@dataclass(frozen=True)
class Answer:
    """What one call brought."""

    prompt: Prompt
    reply: Reply
    seconds: float = 0
    error: str = ""  # in words that are safe to print; empty if the model answered

    @property
    def is_refusal(self) -> bool:
        """Whether the request itself was at fault, and not the key, the load or the network."""
        return bool(self.reply.failure and self.reply.failure.kind in _REFUSALS)

    @property
    def tokens(self) -> int:
        """The provider's count of the prompt; 0 if it gave none."""
        return self.reply.usage.input if self.reply.usage else 0

    @property
    def read(self) -> int:
        return self.reply.usage.cache_read if self.reply.usage else 0


class Inconclusive(Exception):
    """A call that a check depends on failed. Its message is safe to print."""


class Prober:
    """What the checks of one model share."""

    def __init__(
        self, settings: Settings, budget: Budget, target: Target, client: InternalClient, dialect: Dialect
    ) -> None:
        self.settings, self.target, self.client, self.dialect = settings, target, client, dialect
        self.kind, self.model = target.upstream.kind, client.destination.model
        self.is_free = self.kind in SELF_HOSTED
        self.prompts = Prompts(dialect, self.model)
        self.observed: dict[str, Any] = {}
        self.mends: dict[str, Any] = {}  # what of that differs from the configured profile
        self.answers: list[Answer] = []
        self.model_list = b""
        self.other_caches: list[str] = []  # kinds of marker that it accepts, and the profile does not use
        self.counts_tokens = False  # its usage was seen to follow the length of the prompt
        self.reads_late_system = False
        self.is_out_of_reach = False  # the last failure would be the same in any dialect
        self.is_unbounded = False  # it was seen to generate past its output limit
        self._budget, self._serves = budget, ""
        self._hidden_tokens, self._dollars_a_token = _TEMPLATE_TOKENS, 0.0
        self._load_profile()

    def adopt(self, finding: Finding) -> Finding:
        """Compare what it observed with the profile. Later checks go by the mended one."""
        current = {name: getattr(self.profile, name, None) for name in finding.observed}
        before = {name: value for name, value in current.items() if value != finding.observed[name]}
        self.observed |= finding.observed
        if not before:
            return finding
        self.mends |= {name: finding.observed[name] for name in before}
        self._load_profile()
        return replace(finding, status="differs", before=before)

    def learn_model(self, served: str) -> None:
        """Go by the profile of the model behind a deployment's name, as the proxy would."""
        self._serves = served
        self._load_profile()

    def require(self, prompts: Sequence[Prompt], output: int = OUTPUT_LIMIT) -> None:
        """Raises `NotAffordable` unless all of these can be sent."""
        if self.is_unbounded and not self.is_free:
            raise NotAffordable("with no output limit, the cost of a call has no bound")
        if not (self.profile.rates or self.is_free or self._budget.limit.tokens):
            raise NotAffordable("no price is known for it, so give a limit such as --budget-tokens 50000")
        self._budget.require(sum((self._ceiling(prompt, output) for prompt in prompts), Cost()))

    async def answered(self, prompt: Prompt) -> Answer:
        """Raises `Inconclusive` if the model does not answer."""
        answer = await self.send(prompt)
        if answer.error:
            raise Inconclusive(answer.error)
        return answer

    async def send(
        self,
        prompt: Prompt,
        *,
        headers: Mapping[str, str] | None = None,
        limit_field: str | None = None,
        output: int = OUTPUT_LIMIT,
        is_stream: bool = False,
    ) -> Answer:
        """Raises `NotAffordable`. `output` is the most that the model could generate."""
        dialect, began = self.dialect, time.perf_counter()
        limit_field = self.profile.output_limit_field if limit_field is None else limit_field
        body = dialect.with_output_limit_in(dialect.write(prompt), limit_field)
        headers = {**(headers or {}), **dialect.feature_headers(prompt, {})}
        try:
            body, reply_headers = await self._post(prompt, output, body, headers)
        except CallFailed as error:
            is_about_request = error.failure.kind in _REFUSALS if error.failure else not error.transport
            self.is_out_of_reach = not is_about_request
            return Answer(prompt, Reply(failure=error.failure), error=explain(error, self.target))
        reply = self._read_stream(body) if is_stream else dialect.replies.read(body)
        if reply.cost is None:
            reply.cost = as_dollars(reply_headers.get(COST_HEADER)) or None
        self._account(prompt, reply, output)
        if reply.failure:
            return Answer(prompt, reply, error=_describe(reply.failure, self.target))
        if not reply.complete:
            return Answer(prompt, reply, error=f"the answer is not a reply in the `{dialect.name}` dialect")
        self.answers.append(Answer(prompt, reply, time.perf_counter() - began))
        return self.answers[-1]

    def list_cost(self, reply: Reply) -> float:
        """Dollars at the profile's prices, whatever the reply states."""
        unstated, usage = structs.replace(reply, cost=None), reply.usage or Usage()
        return self.catalog.charge(self.kind, self.model, self.dialect.name, unstated, usage).dollars or 0

    async def _post(
        self, prompt: Prompt, output: int, body: bytes, headers: Mapping[str, str], *, is_retry: bool = False
    ) -> tuple[bytes, Mapping[str, str]]:
        self.require([prompt], output)
        try:
            return await self.client.call(
                "POST", self.dialect.path, body, headers, self.settings.first_byte_timeout
            )
        except CallFailed as error:
            if error.transport not in ("", "connect"):  # it may have been billed
                self._budget.spend(self._ceiling(prompt, output))
            if is_retry or error.transport != "reset":  # llama.cpp closes a connection after a stream
                raise
        return await self._post(prompt, output, body, headers, is_retry=True)

    def _read_stream(self, body: bytes) -> Reply:
        reader = self.dialect.replies.stream(hide_usage=False, wants_text=True, max_event_bytes=len(body) + 1)
        reader.feed(body)
        reader.close()
        return reader.reply

    def _ceiling(self, prompt: Prompt, output: int) -> Cost:
        tokens = math.ceil(prompt.tokens * _MARGIN) + self._hidden_tokens + _TOOL_TOKENS * bool(prompt.tools)
        is_long_write = any(prompt.marks) or bool(self.dialect.cache_options(prompt).ttl)
        listed = dearest(self.profile, tokens, output, is_long_write=is_long_write)
        return Cost(tokens + output, max(listed, (tokens + output) * self._dollars_a_token))

    def _account(self, prompt: Prompt, reply: Reply, output: int) -> None:
        """A call that was larger or dearer than expected raises the ceiling of those after it."""
        ceiling = self._ceiling(prompt, output)
        if not (reply.usage and reply.usage.source == "provider"):
            self._budget.spend(Cost(ceiling.tokens, max(ceiling.dollars, reply.cost or 0)))
            return
        usage = reply.usage
        cost = Cost(usage.input + usage.output, self.list_cost(reply) if reply.cost is None else reply.cost)
        self._budget.spend(cost)
        if not prompt.tools:
            self._hidden_tokens = max(self._hidden_tokens, usage.input - prompt.tokens)
        if cost.dollars > dearest(self.profile, usage.input, usage.output, is_long_write=False) * 1.01:
            self._dollars_a_token = max(self._dollars_a_token, _MARGIN * cost.dollars / cost.tokens)

    def _load_profile(self) -> None:
        mended = heading_for(self.kind, self.model, self.dialect.name) | self.mends
        self.catalog = Catalog([*self.settings.profiles, *[mended] * bool(self.mends)], time.time)
        self.profile = self.catalog.profile(self.kind, self.model, self.dialect.name, self._serves)


def explain(error: CallFailed, target: Target) -> str:
    return _describe(error.failure, target) if error.failure else str(error)


def _describe(failure: Failure, target: Target) -> str:
    if failure.kind == "auth":  # these errors tend to quote the key, or the request that was signed
        return f"{failure.status}, the credential is refused" + ("" if target.key else " or missing")
    words = target.redact(failure.message)
    return f"{failure.status}, {words[:_SHOWN_CHARS] or failure.kind}" + "…" * (len(words) > _SHOWN_CHARS)
