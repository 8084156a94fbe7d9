"""The error envelope that Chat Completions and Responses share."""

import json

OVERFLOW_CODE = "context_length_exceeded"
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def envelope(status: int, message: str, code: str | None, param: str | None = None) -> bytes:
    kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return json.dumps({"error": {"message": message, "type": kind, "param": param, "code": code}}).encode()
