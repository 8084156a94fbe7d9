"""Whether and where to export traces, by the standard `OTEL_*` variables. The SDK reads the rest itself."""

import os
from importlib import import_module
from importlib.metadata import entry_points

from proxy.tracing.spans import NO_TRACER, Tracer

_EXTRA = "prefixd's `otel` extra: pip install '.[otel]'"
_DESTINATIONS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_TRACES_EXPORTER")
_PROTOCOLS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
_PACKAGES = {
    "console": _EXTRA,
    "otlp_proto_http": _EXTRA,
    "otlp_proto_grpc": "the package opentelemetry-exporter-otlp-proto-grpc",
}


class NoTraces(Exception):
    """The variables ask for traces that cannot be given. Its message says what would allow them."""


def open_tracer() -> Tracer:
    """Raises `NoTraces`."""
    if not (names := _choose_exporters()):
        return NO_TRACER
    installed = entry_points(group="opentelemetry_traces_exporter")
    for name in names:
        if name not in installed.names:
            raise NoTraces(f"the OTEL_* variables need {_PACKAGES.get(name, f'an exporter named {name}')}")
    if not any(map(_listed, _DESTINATIONS)):
        raise NoTraces(f"some OTEL_* variables are set, but not {_DESTINATIONS[0]}")
    try:
        from proxy.tracing.otel import OtelTracer

        return OtelTracer([installed[name].load()() for name in names])
    except Exception as error:  # its message could quote the collector's key
        cause = type(error).__name__
        raise NoTraces(f"OpenTelemetry failed with {cause}; check the OTEL_* variables") from None


def find_missing_propagators() -> list[str]:
    """Those in `OTEL_PROPAGATORS` that are not installed."""
    if not (named := _listed("OTEL_PROPAGATORS")):
        return []
    installed = entry_points(group="opentelemetry_propagator").names | {"none"}
    return [name for name in named if name not in installed]


def load_propagators() -> None:
    """Call it before FastAPI is imported, which would fail on a missing one even if nothing is traced."""
    if not (given := os.environ.get("OTEL_PROPAGATORS")):
        return
    missing = find_missing_propagators()
    os.environ["OTEL_PROPAGATORS"] = ",".join(
        name for name in _listed("OTEL_PROPAGATORS") if name not in missing
    )
    try:
        import_module("opentelemetry.propagate")
    finally:
        os.environ["OTEL_PROPAGATORS"] = given  # for the command that `prefixd run` starts


def _choose_exporters() -> list[str]:
    """By the names of their entry points."""
    named = _listed("OTEL_TRACES_EXPORTER") or ["otlp"]
    is_off = "none" in named or _listed("OTEL_SDK_DISABLED") == ["true"]
    if is_off or not any(name.startswith("OTEL_") and value for name, value in os.environ.items()):
        return []
    protocols = _listed("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or _listed("OTEL_EXPORTER_OTLP_PROTOCOL")
    otlp = _PROTOCOLS.get(protocols[0] if protocols else "http/protobuf")
    if "otlp" in named and not otlp:
        raise NoTraces(f"OTEL_EXPORTER_OTLP_PROTOCOL must be {' or '.join(_PROTOCOLS)}")
    return list(dict.fromkeys(otlp if otlp and name == "otlp" else name for name in named))


def _listed(variable: str) -> list[str]:
    return os.environ.get(variable, "").lower().replace(",", " ").split()
