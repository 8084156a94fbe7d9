"""Listing and searching for people, as the admin API and the command line both do it."""

from collections.abc import Sequence
from typing import Any

import msgspec

from planners.memory.model import GLOBAL, MemoryEntry, Status, project_name
from proxy.memory.repository import Repository

View = dict[str, Any]


def view(tenant: str, entry: MemoryEntry) -> View:
    return {"tenant": tenant, **msgspec.to_builtins(entry)}


async def list_newest(
    repository: Repository,
    tenant: str | None,
    project: str | None,
    status: Status | None,
    before: str | None,
    limit: int,
) -> list[View]:
    """With no tenant or project, those of all. The last id is the next page's `before`."""
    views: list[View] = []
    project = project and project_name(project)
    for owner in await _tenants(repository, tenant):
        full = len(views) + limit
        async for found in repository.walk(owner, before):
            if project in (None, found.entry.project) and status in (None, found.entry.status):
                views.append(view(owner, found.entry))
            if len(views) == full:
                break
        views = sorted(views, key=lambda view: view["id"], reverse=True)[:limit]
    return views


async def search(
    repository: Repository, tenant: str | None, query: str, project: str | None, limit: int
) -> list[View]:
    """With a project, what its requests can see: its own memories and the global ones. Without, all,
    at the price of a walk to learn which projects there are."""
    views = []
    for owner in await _tenants(repository, tenant):
        projects = await _projects(repository, owner, project)
        for match in await repository.search(owner, projects, [query], limit):
            views.append(view(owner, match.entry) | {"score": round(match.score, 3)})
    return sorted(views, key=lambda view: -view["score"])[:limit]


async def _tenants(repository: Repository, tenant: str | None) -> Sequence[str]:
    return [tenant] if tenant else await repository.tenants()


async def _projects(repository: Repository, tenant: str, project: str | None) -> list[str]:
    if project is not None:
        return list({project_name(project), GLOBAL})
    return list({found.entry.project async for found in repository.walk(tenant)})
