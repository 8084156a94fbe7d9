"""Where the journal keeps things. Every key holds the format's version, so no other is ever read.

    t:TENANT:journal:1:turns:DAY:GROUP   conversation/plan/time -> a Report
    t:TENANT:journal:1:plans:DAY:GROUP   plan -> its conversation
    t:TENANT:journal:1:activity          conversation/first plan -> an Activity
    t:TENANT:journal:1:sums:STEP:PAGE    [time, counter, dimensions...] -> a count
    journal:1:sums:STEP:PAGE             the same, over all tenants
    journal:1:tenants                    tenant -> when it last called

Conversations share a fixed number of capped maps, so neither the store's size nor the cost of a
query grows with their number. A key's expiry covers all its fields, hence the day in the key.
"""

from zlib import crc32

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


def activity(tenant: str) -> str:
    return f"{tenant_prefix(tenant)}{_ROOT}activity"


def sums(tenant: str | None, step: int, time: int) -> str:
    owner = "" if tenant is None else tenant_prefix(tenant)
    return f"{owner}{_ROOT}sums:{step}:{time // PAGES[step]}"


def _group(name: str) -> int:
    return crc32(name.encode(errors="surrogatepass")) % GROUPS
