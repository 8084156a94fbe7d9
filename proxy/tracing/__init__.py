"""OpenTelemetry traces. Only `otel.py` needs the optional SDK, and it is imported only if they are on."""
