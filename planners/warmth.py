"""Whether a provider still holds some instructions and tools, from any conversation."""

from planners.observation import Side
from planners.situation import Situation
from planners.turn import SHORT
from providers.hashing import digest
from providers.prompt import Prompt


def prefix_name(situation: Situation, prompt: Prompt, side: Side) -> bytes:
    return digest(side, situation.upstream, situation.model, prompt.fixed_digest)[:SHORT]


def fixed_is_warm(situation: Situation, prompt: Prompt, side: Side) -> bool:
    """On the received side: whether it would be, had every request gone direct."""
    used = situation.habit.used.get(prefix_name(situation, prompt, side)) if situation.habit else None
    return used is not None and _is_recent(situation, used)


def in_recent_use(situation: Situation) -> bool:
    """Whether these instructions, with any values, are asked often enough to be shared."""
    return _is_recent(situation, max(situation.habit.used.values(), default=0)) if situation.habit else False


def _is_recent(situation: Situation, time: float) -> bool:
    lifetime = situation.profile.lifetime
    return lifetime is None or situation.now - time < lifetime.seconds
