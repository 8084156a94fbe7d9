"""What the fake provider keeps under an id. Any other server answers 404 for it."""

import json
from dataclasses import replace

from tests.support.prompt import items_of
from tests.support.refusal import error_body
from tests.support.replies import Raw, new_id

PREFIXES = {"files": "file", "batches": "batch", "conversations": "conv", "vector_stores": "vs"}
REPLY_ROUTES = ("/v1/responses/", "/v1/chat/completions/", "/v1/containers/")


class StoredObjects:
    def __init__(self):
        self.objects = {}
        self._results = {}  # of background responses that are still running
        self._histories = {}  # of stored responses, with their output

    def keep_reply(self, request, reply):
        """The reply as its caller first sees it: a background response has no output or usage yet."""
        if request.dialect == "responses" and request.body.get("store", True):
            self._histories[reply["id"]] = items_of(self.with_history(request).body) + reply["output"]
        if request.body.get("background") and not request.body.get("stream"):
            self._results[reply["id"]] = reply
            reply = reply | {"status": "queued", "output": [], "usage": None}
        if request.body.get("background") or request.body.get("store", request.dialect == "responses"):
            self.objects[reply["id"]] = reply
        return reply

    def with_history(self, request):
        """The request as the model reads it, after the response that it chains from."""
        held = self._histories.get(request.body.get("previous_response_id"))
        if not held:
            return request
        return replace(
            request, raw=json.dumps(request.body | {"input": held + items_of(request.body)}).encode()
        )

    def finish_background(self):
        self.objects |= self._results

    def answer(self, request):
        """None for a route that is about no stored object."""
        route = request.path.partition("?")[0]
        root, *rest = route.removeprefix("/v1/").split("/")
        if root in PREFIXES and not rest and request.method == "POST":
            return self._create(root, request)
        if not (route.startswith(REPLY_ROUTES) or (root in PREFIXES and rest)):
            return None
        name = rest[1] if root == "chat" else rest[0]
        if name not in self.objects:
            return _not_found(name)
        return Raw(200, b"its bytes" if rest[-1] == "content" else self.objects[name])

    def _create(self, root, request):
        made = {"id": new_id(PREFIXES[root])}
        if root == "batches":
            if request.body["input_file_id"] not in self.objects:
                return _not_found(request.body["input_file_id"])
            made["output_file_id"] = output = new_id("file")
            self.objects[output] = {"id": output}
        self.objects[made["id"]] = made
        return Raw(200, made)


def _not_found(name):
    return Raw(404, error_body(None, 404, f"No object found with id '{name}'."))
