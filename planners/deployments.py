"""Which model stands behind a deployment's name, by what its replies have said."""

from collections.abc import Callable, Mapping

from providers.profiles.profile import Profile

_ROUTER_SECONDS = 3600  # two models within this time mean a router, and further apart a new deployment


def choose_profile(last_seen: Mapping[str, float], profile_for: Callable[[str], Profile]) -> Profile:
    """`profile_for("")` goes by the name alone, which is all that can be said of a router."""
    newest = max(last_seen.values(), default=0)
    recent = [profile_for(model) for model, time in last_seen.items() if newest - time < _ROUTER_SECONDS]
    return recent[0] if recent and all(each == recent[0] for each in recent) else profile_for("")
