"""A provider's error, in the envelope of the route that was called."""

from tests.support.replies import Raw, new_id


class Refusal(Exception):
    def __init__(self, message, *, code=None, param=None, status=400):
        super().__init__(message)
        self.code, self.param, self.status = code, param, status

    def reply(self, dialect):
        body = error_body(dialect, self.status, str(self), code=self.code, param=self.param)
        kind = "AccessDeniedException" if self.status == 403 else "ValidationException"
        return Raw(self.status, body, {"x-amzn-errortype": kind} if dialect == "converse" else {})


class Complaints(Refusal):
    """A validator's list, which names the refused field only by its place."""

    def __init__(self, field, body):
        super().__init__(f"{field} is not permitted")
        self.detail = [{"type": "extra_forbidden", "loc": ["body", field], "msg": "No", "input": body[field]}]

    def reply(self, dialect):
        return Raw(
            422, {"object": "error", "message": {"detail": self.detail}, "type": "invalid_request_error"}
        )


def refuse_if(condition, message, **details):
    if condition:
        raise Refusal(message, **details)


def error_body(dialect, status, message, *, code=None, param=None):
    kinds = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
    kind = kinds.get(status, "api_error" if status >= 500 else "invalid_request_error")
    if dialect == "converse":
        return {"message": message}
    if dialect == "gemini":
        name = {400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED"}.get(status, "UNAVAILABLE")
        return {"error": {"code": status, "message": message, "status": name}}
    if dialect == "messages":
        return {"type": "error", "error": {"type": kind, "message": message}, "request_id": new_id("req")}
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}


def overflow(dialect, tokens, window):
    if dialect == "messages":
        return Refusal(f"prompt is too long: {tokens} tokens > {window} maximum")
    if dialect == "converse":
        return Refusal("The model returned the following errors: Input is too long for requested model.")
    if dialect == "gemini":
        return Refusal(
            f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
        )
    if dialect == "chat":
        message = (
            f"Input tokens exceed the configured limit of {window} tokens. "
            f"Your messages resulted in {tokens} tokens."
        )
        return Refusal(message, code="context_length_exceeded", param="messages")
    message = "Your input exceeds the context window of this model. Please adjust your input and try again."
    return Refusal(message, code="context_length_exceeded", param="input")
