"""A strict stand-in for the providers. It shares no code with prefixd, so it can judge it."""

import json
import threading
import time
from collections import deque
from dataclasses import replace

from tests.support import wire
from tests.support.anthropic_rules import check_continuation, check_markers, check_messages, signature_after
from tests.support.cache import PromptCache
from tests.support.converse import FIELDS, check_converse
from tests.support.gateway_rules import check_signatures
from tests.support.gemini import COUNTED_FIELDS, check_gemini
from tests.support.loopback import LoopbackServer
from tests.support.openai_rules import check_chat, check_compact, check_responses, check_system_first
from tests.support.received import COUNT_ROUTES
from tests.support.refusal import Complaints, Refusal, error_body, overflow, refuse_if
from tests.support.replies import Raw, Reply
from tests.support.stored import StoredObjects

TOO_LARGE = b"<html><head><title>413 Request Entity Too Large</title></head><body>nginx</body></html>"
NOT_COUNTED = {"max_tokens", "stream", "store", "prompt_cache_key", "prompt_cache_options", "prefixd"}


class FakeProvider:
    """Scripted replies are used in order, by requests that pass the provider's own checks."""

    def __init__(self, clock=time.time):
        self.received = []  # every call to a model, refused or not
        self.other = []  # requests to any other route
        self.handler = None  # Received -> Reply, Raw or None; asked when the script is empty
        self.routes = {}  # path -> handler, for other routes
        self.models = [{"id": "fake-model", "object": "model", "created": 0, "owned_by": "tests"}]
        self.aliases = {}  # a deployment's name -> its model
        self.window = None  # input tokens
        self.max_bytes = None
        self.refused_fields = set()  # top-level fields that this server does not know
        self.lists_complaints = False  # True: it refuses those with 422 and a list, as Mistral does
        self.stated_cost = None  # dollars for each call, as OpenRouter states them
        self.closing_event = True  # False: streams end after their finish reason, as on Hugging Face
        self.late_system = True  # False: a chat template that wants its system message first
        self.thinking = False  # True: replies open with signed thinking or a reasoning item
        self.stopped = False
        self.cache = PromptCache(clock)
        self.stored = StoredObjects()
        self._script = deque()
        self._reasoning_of = {}
        self._lock = threading.Lock()
        self._server = LoopbackServer(self.answer)
        self.url = self._server.url

    def stop(self):
        self.stopped = True
        self._server.stop()

    @property
    def last(self):
        return self.received[-1]

    @property
    def refusals(self):
        return [request.refusal for request in self.received if request.refusal]

    def then(self, reply):
        """Queue a Reply, a Raw, or a function from the request to either."""
        self._script.append(reply if callable(reply) else lambda _: reply)

    def say(self, text, **options):
        self.then(Reply(text, **options))

    def call(self, name, arguments=None, **options):
        self.then(Reply(calls=[(name, arguments or {})], **options))

    def fail(self, status, body="Scripted failure", headers=None, gate=None):
        """A string is sent as the message of an error in the caller's dialect."""

        def failure(request):
            spelled = error_body(request.dialect, status, body) if isinstance(body, str) else body
            return Raw(status, spelled, headers or {}, gate)

        self.then(failure)

    def answer(self, request):
        generates = request.generates
        (self.received if generates else self.other).append(request)
        reply = self._complete(request) if generates else self._other_route(request)
        request.status = reply.status
        if reply.gate:
            reply.gate.hold()
        return reply

    def _other_route(self, request):
        route = request.route
        if route == "/v1/responses/compact":
            try:
                check_compact(request)
            except Refusal as refusal:
                return refusal.reply("responses")
        if route in self.routes:
            return self.routes[route](request)
        if route == "/v1/models":
            return Raw(200, {"object": "list", "data": self.models})
        if route in COUNT_ROUTES.values():
            return self._count(request)
        if request.dialect:
            return self._count_wrapped(request)
        return self.stored.answer(request) or Raw(404, error_body(None, 404, f"Unknown route {route}"))

    def _count(self, request):
        if unknown := NOT_COUNTED & request.body.keys():
            return Refusal(f"{min(unknown)}: Extra inputs are not permitted").reply(request.dialect)
        return Raw(
            200, {"input_tokens": request.tokens if "model" in request.body else len(request.raw) // 4}
        )

    def _count_wrapped(self, request):
        if request.dialect == "converse":
            (counted,), known = request.body["input"].values(), FIELDS - {"inferenceConfig"}
        else:
            counted = request.proto.get("generateContentRequest", request.proto)
            known = COUNTED_FIELDS | {"model"}
        if unknown := (counted.keys() - known) | (request.body.keys() & {"prefixd"}):
            return Refusal(f"Unknown name {min(unknown)}").reply(request.dialect)
        tokens = replace(request, raw=json.dumps(counted).encode()).tokens
        return Raw(200, {"inputTokens" if request.dialect == "converse" else "totalTokens": tokens})

    def _complete(self, request):
        if self.max_bytes and len(request.raw) > self.max_bytes:
            request.refusal = "413 Request Entity Too Large"
            return Raw(413, TOO_LARGE, {"content-type": "text/html"})
        try:
            request.deployed = self.aliases.get(request.model_name, "")
            self._check(request)
        except (Refusal, LookupError, TypeError, ValueError, AttributeError) as error:
            refusal = error if isinstance(error, Refusal) else Refusal(f"Malformed request: {error!r}")
            request.refusal = str(refusal)
            return refusal.reply(request.dialect)
        with self._lock:
            handler = self._script.popleft() if self._script else self.handler
            number = len(self.received)
            usage, entries = self.cache.look_up(self.stored.with_history(request))
        reply = (handler and handler(request)) or Reply(f"This is reply number {number}.")
        if isinstance(reply, Raw):
            return reply
        if reply.gate:
            reply.gate.hold()
        with self._lock:
            self.cache.write(entries)  # only now can a concurrent request read them
        request.usage = usage
        return self._spell(request, reply)

    def _check(self, request):
        for name in {"prefixd", *self.refused_fields} & request.body.keys():
            if self.lists_complaints:
                raise Complaints(name, request.body)
            anthropic = request.dialect == "messages"
            message = (
                f"{name}: Extra inputs are not permitted" if anthropic else f"Unknown parameter: '{name}'."
            )
            raise Refusal(message, code="unknown_parameter", param=name)
        refuse_if(not request.model_name, "You must provide a model parameter.")
        if request.dialect == "messages":
            check_messages(request)
            check_continuation(request, self.received)
        elif request.dialect == "converse":
            check_converse(request)
            check_messages(request.as_messages)
        elif request.dialect == "gemini":
            check_gemini(request)
        elif request.dialect == "responses":
            check_responses(request, self._reasoning_of)
        else:
            check_chat(request)
            check_signatures(request)
            if request.model.cache == "markers":
                check_markers(request)
        if not self.late_system:
            check_system_first(request)
        if request.tokens > (self.window or request.tokens):
            raise overflow(request.dialect, request.tokens, self.window)

    def _spell(self, request, reply):
        if self.thinking and reply.thinking is None:
            reply = Reply(reply.text, reply.calls, f"Thought {signature_after(request)[:8]}.", reply.headers)
        request.usage.output = len(f"{reply.text}{reply.calls}{reply.thinking or ''}") // 4 + 1
        body = wire.whole(request, reply)
        if request.dialect == "responses" and reply.thinking is not None:
            reasoning, *followers = body["output"]
            self._reasoning_of |= {item["id"]: reasoning["id"] for item in followers}
        if self.stated_cost is not None:
            body["usage"]["cost"] = self.stated_cost
        body = self.stored.keep_reply(request, body)
        if not request.streams:
            return Raw(200, body, reply.headers)
        headers = wire.stream_headers(request) | reply.headers
        return Raw(200, wire.stream(request, body, self.closing_event), headers)
