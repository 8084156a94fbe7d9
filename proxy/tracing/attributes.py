"""Every value that a span may hold. The names are those of OpenTelemetry's HTTP and GenAI conventions."""

from providers.endpoints.endpoint import Route
from providers.routes import API_ROOTS, root_of
from proxy.report import Report

Attributes = dict[str, str | int | float | bool | list[str]]

_LONGEST_NAME = 256
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
_PROVIDERS = {  # by kind of upstream, where the conventions have another name for it
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "mantle": "aws.bedrock",
    "vertex": "gcp.vertex_ai",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}


def clean_name(name: str) -> str:
    """Clients choose it, and one lone surrogate would make the exporter drop a whole batch."""
    return name[:_LONGEST_NAME].encode(errors="replace").decode()


def name_method(method: str) -> str:
    return method if method in _METHODS else "_OTHER"


def name_route(route: Route) -> str:
    """Without the ids that a path may hold. Empty for a path that prefixd does not know."""
    path, dialect = route.api_path, route.dialect
    if dialect and path in (dialect.path, dialect.count_path, dialect.compact_path):
        return path
    if (root := root_of(path)) not in API_ROOTS:
        return ""
    return path if path == f"/v1/{root}" else f"/v1/{root}/*"


def name_operation(dialect: str) -> str:
    return "generate_content" if dialect == "gemini" else "chat"


def describe_call(dialect: str, kind: str, model: str, stream: bool) -> Attributes:
    return {
        "gen_ai.operation.name": name_operation(dialect),
        "gen_ai.provider.name": _PROVIDERS.get(kind, kind),
        "gen_ai.request.model": clean_name(model),
        "gen_ai.request.stream": stream,
        "prefixd.dialect": dialect,
    }


def describe_plan(report: Report) -> Attributes:
    """What the request's span repeats of its last call."""
    values: Attributes = {
        "gen_ai.conversation.id": report.conversation,
        "prefixd.plan": report.plan,
        "prefixd.tenant": clean_name(report.tenant),
        "prefixd.upstream": report.upstream,
        "prefixd.mode": report.mode,
        "prefixd.purpose": report.purpose,
        "prefixd.job": report.identity if report.own else "",
        "prefixd.reset": "" if report.own else report.reset,
        "prefixd.edits": report.edits,
        "prefixd.trip": report.trip,
        "prefixd.compaction": report.compaction,
        "prefixd.planner_errors": report.planner_errors,
    }
    return {name: value for name, value in values.items() if value}


def describe_usage(report: Report) -> Attributes:
    """It stands on one span only, so that sums over a trace are right."""
    usage = report.usage
    if not (usage.input or usage.output):
        return {}
    values = {
        "gen_ai.usage.input_tokens": usage.input,
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write,  # its earlier name
        "gen_ai.response.time_to_first_chunk": report.first_token_seconds,
        "prefixd.cost": report.cost,
        "prefixd.direct_cost": report.direct_cost,
        "prefixd.miss_cost": report.miss_cost,
    }
    known: Attributes = {name: value for name, value in values.items() if value is not None}
    return known | {"prefixd.usage_source": usage.source}
