"""Where the journal keeps things. Every key holds the format's version, so no other is ever read.

    t:TENANT:journal:1:turns:DAY:GROUP   conversation/plan/time -> a Report
    t:TENANT:journal:1:plans:DAY:GROUP   plan -> its conversation
    t:TENANT:journal:1:activity          conversation/first plan -> an Activity
    t:TENANT:journal:1:sums:STEP:PAGE    [time, counter, dimensions...] -> a count
    journal:1:sums:STEP:PAGE             the same, over all tenants
    t:TENANT:journal:1:opportunities:DAY   counter [hour, kind, template, model] -> a count
    t:TENANT:journal:1:examples:DAY:HASH   conversation/plan -> an Example of an opportunity, cause or failure
    t:TENANT:journal:1:sessions:DAY:GROUP  conversation/a session's digest -> when it first called that day
    journal:1:tenants                    tenant -> when it last called

Conversations share a fixed number of capped maps, so neither the store's size nor the cost of a
query grows with their number. A key's expiry covers all its fields, hence the day in the key.
"""

from zlib import crc32

from providers.util.hashing import digest
from proxy.store.base import tenant_prefix

MINUTE, HOUR, DAY = 60, 3600, 86_400
GROUPS = 64
PAGES = {MINUTE: HOUR, HOUR: DAY}  # the span of one key of sums, by step
_ROOT = "journal:1:"
TENANTS = f"{_ROOT}tenants"


def turns(tenant: str, day: int, conversation: str) -> str:
    return f"{tenant_prefix(tenant)}{_ROOT}turns:{day}:{_group(conversation)}"


def plans(tenant: str, day: int, plan: str) -> str:
    return f"{tenant_prefix(tenant)}{_ROOT}plans:{day}:{_group(plan)}"


def all_sessions(tenant: str) -> str:
    return f"{tenant_prefix(tenant)}{_ROOT}sessions:"


def sessions(tenant: str, day: int, session: str) -> str:
    return f"{all_sessions(tenant)}{day}:{_group(session)}"


def activity(tenant: str) -> str:
    return f"{tenant_prefix(tenant)}{_ROOT}activity"


def sums(tenant: str | None, step: int, time: int) -> str:
    owner = "" if tenant is None else tenant_prefix(tenant)
    return f"{owner}{_ROOT}sums:{step}:{time // PAGES[step]}"


def opportunities(tenant: str, day: int) -> str:
    return f"{tenant_prefix(tenant)}{_ROOT}opportunities:{day}"


def all_examples(tenant: str) -> str:
    return f"{tenant_prefix(tenant)}{_ROOT}examples:"


def examples(tenant: str, day: int, subject: tuple[str, ...]) -> str:
    return f"{all_examples(tenant)}{day}:{digest(*subject).hex()[:16]}"


def _group(name: str) -> int:
    return crc32(name.encode(errors="surrogatepass")) % GROUPS
