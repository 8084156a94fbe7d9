"""Load a request's stored state in one round trip, and make the planners' input from it."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

from msgspec.structs import replace

from planners.caching.statistics import TrafficStats
from planners.context import PlanContext, Policy
from planners.conversation.handover import may_gain
from planners.conversation.matching import Match, MatchQuery, Siblings, find_match
from planners.conversation.tails import earlier_tails, follow_tail, uses_tails
from planners.conversation.turn import Turn
from planners.editors import tools
from planners.edits.ledger_format import Head
from planners.learned_limits import apply_limits
from planners.sharing.index import Sharing
from planners.sharing.template import find_family
from providers.parsing.segmenter import Segmenter
from providers.profiles.catalog import Catalog
from providers.util import rawjson
from providers.util.hashing import digest
from proxy.planning.interface import Target
from proxy.planning.jobs.windows import Windows
from proxy.planning.parsing import Content, ParsedRequest
from proxy.planning.state import keys
from proxy.planning.state.deployments import Deployments
from proxy.planning.state.index import query_input, query_instructions
from proxy.planning.state.overlay import StoredFields
from proxy.planning.state.stores import Stores
from proxy.planning.state.tenant import compaction_field, stored_secret
from proxy.planning.state.traffic import REPEATS_IDS, unpack_gaps, unpack_limits, unpack_novel, unpack_traffic
from proxy.planning.state.turns import session_key, unpack_siblings
from proxy.settings.planning import PlanningSettings
from proxy.store.provisional import ProvisionalWrites


@dataclass(frozen=True, slots=True)
class StoredState:
    """What the store holds about a request, wherever it goes."""

    content: Content
    match: Match
    conversation: str
    head: Head
    traffic: TrafficStats | None
    model: StoredFields  # what has been learnt about the model that the client named
    secret: str  # the tenant's; empty if the store has none
    compaction_requested: bool
    shared_instructions: Sharing | None
    shared_input: Sharing | None


class Loader:
    """Does all the reading that planning needs."""

    def __init__(
        self,
        settings: PlanningSettings,
        stores: Stores,
        catalog: Catalog,
        segmenter: Segmenter,
        clock: Callable[[], float],
    ) -> None:
        self._policy = Policy(**{name: getattr(settings, name) for name in Policy.__struct_fields__})
        self._stores, self._segmenter = stores, segmenter
        self.deployments = Deployments(stores.overlay, catalog, stores.ttl, clock)
        self._windows = Windows(clock)

    async def load_state(self, request: ParsedRequest, content: Content) -> StoredState:
        stores, tenant, hints, template = self._stores, request.tenant, request.hints, content.system.template
        messages = content.prompt.messages
        places, nearest = stores.turns.keys_along(tenant, messages, hints.identity)
        # The usual request extends one that this process has seen, under the same instructions.
        extends = bool(nearest) and min(places) == messages.newest_exchange
        is_settled = extends and all(turn.template == template and turn.calls > 1 for turn in nearest)
        texts = [None if is_settled else query_instructions(request, content), query_input(request, content)]
        session = [session_key(tenant, hints.identity, template, content.toolset)] if hints.named else []
        by_tail = uses_tails(hints) and not extends
        tails = [keys.tail(tenant, tail) for tail in earlier_tails(messages)] if by_tail else []
        own = [keys.tenant_state(tenant), keys.model(tenant, request.model), keys.traffic(tenant, template)]
        of_texts = (key for text in texts if text for key in text.keys)
        wanted = list({*own, *places.values(), *session, *tails, *of_texts})
        maps = dict(zip(wanted, await stores.overlay.read(wanted), strict=True))

        state, model, traffic = (maps[key] for key in own)
        found = [(at, unpack_siblings(maps[key])) for at, key in places.items() if maps[key]]
        latest, ending_alike = (
            [turn for key in each for turn in unpack_siblings(maps[key]).values()]
            for each in (session, tails)
        )
        query = MatchQuery(content.prompt, hints, content.variant, template, REPEATS_IDS not in model)
        match = await request.compute(_find_match, query, found, latest, ending_alike)
        shared = [await request.compute(text.answer, maps) if text else None for text in texts]
        seen, secret = (
            chain(latest, ending_alike, *(turns.values() for _, turns in found)),
            stored_secret(state),
        )
        head = await stores.ledger.load_head(tenant, match.parent.head if match.parent else "", secret, seen)
        if stores.handovers.applies_to(request) and may_gain(query, match, head.edits):
            match, head = await stores.handovers.find(request, query, match, self._segmenter) or (match, head)
        conversation = _name_conversation(tenant, content, match)
        if match.previous and match.shared_messages < match.previous.received.count:
            match = replace(match, latest=stores.turns.latest(tenant, conversation))
        requested = compaction_field(conversation) in state
        stats = unpack_traffic(traffic)
        return StoredState(content, match, conversation, head, stats, model, secret, requested, *shared)

    async def load_context(
        self, request: ParsedRequest, stored: StoredState, target: Target, now: float
    ) -> PlanContext:
        tenant, content, model = request.tenant, stored.content, stored.model
        if target.model != request.model:
            (model,) = await self._stores.overlay.read([keys.model(tenant, target.model)])
        profile = await self.deployments.load_profile(request, target)
        if listed := await self._windows.look_up(tenant, target, profile, request.tokens):
            profile = replace(profile, window=min(listed, profile.window or listed))
        learned = unpack_limits(model, target.name, now)
        profile = apply_limits(profile, learned)
        previous = stored.match.previous
        family = previous.family if previous else 0
        if not (previous or stored.traffic):
            family = await request.compute(find_family, stored.shared_instructions)
        return PlanContext(
            prompt=await request.compute(content.prompt.counted_by, profile.images),
            system=content.system,
            instructions=content.instructions,
            toolset=content.toolset,
            variant=content.variant,
            stated=content.stated,
            hints=request.hints,
            tenant=tenant,
            conversation=stored.conversation,
            match=stored.match,
            head=stored.head,
            traffic=stored.traffic,
            tenant_gaps=unpack_gaps(model),
            novel=unpack_novel(model),
            family=family,
            family_openings=unpack_novel(model, family).opening,
            compaction_requested=stored.compaction_requested,
            shared_instructions=stored.shared_instructions,
            shared_input=stored.shared_input,
            trusts_ids=REPEATS_IDS not in stored.model,
            unheld=request.unheld,
            upstream=target.name,
            model=target.model,
            foreign=target.foreign,
            profile=profile,
            learned=learned,
            policy=self._policy,
            segmenter=self._segmenter,
            now=now,
        )

    async def add_first_seen(self, context: PlanContext, writes: ProvisionalWrites) -> PlanContext:
        """Store these tools and lines if they are new, and fetch those that the editors compare them with."""
        tenant, prompt, system = context.tenant, context.prompt, context.system
        store = self._stores.write_once
        if context.profile.cache_key == "routes" and not context.hints.named:
            shards = self._stores.traffic.count_request(tenant, system.template, context.now)
            context = replace(context, shards=shards)
        if tools.is_plain(prompt):
            key = keys.tools(tenant, context.toolset)
            first = await store.claim(
                key, lambda: rawjson.dumps(tools.definitions(prompt, prompt.tools)), writes
            )
            context = replace(context, first_tools=_definitions(first))
        await writes.when_kept(lambda: store.put(keys.lines(tenant, system.template), system.line_ids))
        previous, edits = context.match.previous, context.head.edits
        is_own = context.match.proven and previous is context.match.parent
        if not (previous and is_own and previous.dialect == prompt.dialect.name):
            return context
        if previous.toolset not in (b"", context.toolset) and not edits.tools:
            earlier = await store.get(keys.tools(tenant, previous.toolset))
            context = replace(context, earlier_tools=_definitions(earlier))
        if previous.template != system.template and not edits.pin:
            context = replace(context, earlier_lines=await store.get(keys.lines(tenant, previous.template)))
        return context


def _find_match(
    query: MatchQuery, found: list[tuple[int, Siblings]], latest: list[Turn], ending_alike: list[Turn]
) -> Match:
    """`latest` holds the session's last request; `ending_alike` end as the previous request did."""
    along = find_match(query, found, next(iter(latest), None))
    return follow_tail(query, along, ending_alike) if ending_alike else along


def _name_conversation(tenant: str, content: Content, match: Match) -> str:
    """A new one is named by its first request, so that retries and replicas agree."""
    if match.branched:
        return secrets.token_hex(10)
    if match.previous:
        return match.previous.conversation
    return digest(tenant, content.variant, content.prompt.messages.digest()).hex()[:20]


@lru_cache(32)
def _definitions(stored: bytes) -> tuple[str, ...]:
    return tuple(rawjson.loads(stored)) if stored else ()
