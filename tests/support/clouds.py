"""The fake provider as Bedrock, Vertex and Azure serve it. Each refuses what its own pages rule out."""

import json
import re
from dataclasses import replace
from urllib.parse import parse_qs, unquote

from tests.support import aws
from tests.support.loopback import LoopbackServer
from tests.support.received import Received
from tests.support.replies import Raw, new_id

REGION, PARENT = "us-east-1", "/v1/projects/acme/locations/global"
AWS_SECRETS = {"AKIDPROXY": "secret-of-the-proxy", "AKIDCALLER": "secret-of-the-caller"}
_OPENAI_ROUTES = r"(chat/completions|responses(?:/\w+)?)"
_NOT_ON_BEDROCK = {"compact-2026-09-04", "inline-tools-2026-09-15"}


class Denied(Exception):
    """A refusal by the cloud, before its model sees the request."""

    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def deny_if(condition, message, status=400):
    if condition:
        raise Denied(status, message)


class FakeCloud:
    """`seen` holds requests as they came, and the provider's `received` what they stood for."""

    def __init__(self, provider):
        self.provider, self.seen = provider, []
        self.deployments = {}  # the model behind an Azure deployment or a Bedrock ARN
        self.service = "bedrock"  # the name that a signature must hold
        self.expired = set()  # tokens
        self.granted = []  # the tokens that Google's token route has given out
        self.routes = [  # the named groups of a path are passed on
            (r"/model/(?P<model>[^/]+)/invoke(?P<stream>-with-response-stream)?", self._invoke),
            (
                r"/v1/projects/\w+/locations/[\w-]+/publishers/anthropic/models/(?P<model>[^/:]+):(?P<verb>\w+)",
                self._raw_predict,
            ),
            (r"/model/[^/]+/(?:converse|converse-stream|count-tokens)", provider.answer),
            (
                rf"(?:/v1(?:beta)?|/v1(?:beta1)?{PARENT[3:]}/publishers/google)/models/[^/:]+:\w+",
                provider.answer,
            ),
            (rf"{PARENT}/endpoints/openapi/(?P<route>chat/completions)", self._compatible),
            (r"/v1beta/openai/(?P<route>chat/completions)", self._compatible),
            (r"/anthropic/v1/(?P<route>messages(?:/count_tokens)?)", self._compatible),
            (rf"/openai/v1/(?P<route>{_OPENAI_ROUTES})", self._compatible),
            (r"/openai/deployments/(?P<deployment>[^/]+)/(?P<route>chat/completions)", self._dated),
            (r"/openai/(?P<route>responses(?:/\w+)?)", self._dated),
        ]
        self._server = LoopbackServer(self._answer)
        self.url = self._server.url

    def stop(self):
        self._server.stop()

    @property
    def refusals(self):
        return [request.refusal for request in self.seen if request.refusal] + self.provider.refusals

    def _answer(self, request):
        if request.route == "/token":
            self.granted.append(new_id("ya29."))
            return Raw(200, {"access_token": self.granted[-1], "expires_in": 3600})
        self.seen.append(request)
        try:
            self._authenticate(request)
            for pattern, serve in self.routes:
                if found := re.fullmatch(pattern, request.route):
                    return serve(request, **found.groupdict())
        except Denied as denied:
            request.refusal = str(denied)
            return Raw(denied.status, {"message": str(denied)})
        if request.method != "GET":
            request.refusal = f"Unknown route {request.route}"
        return Raw(404, {"message": "Unknown route"})

    def _authenticate(self, request):
        headers = request.headers
        if headers.get("authorization", "").startswith("AWS4-"):
            signer = aws.find_signer(request, AWS_SECRETS, REGION, self.service)
            deny_if(not signer, "The request signature we calculated does not match.", 403)
            return
        names = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
        tokens = {headers[name].removeprefix("Bearer ") for name in names if name in headers}
        deny_if(len(tokens) != 1 or tokens & self.expired, "The credential is missing or has expired.", 401)

    def _ask(self, request, route, body, **headers):
        if request.method == "POST":
            body = body | {"model": self.deployments.get(body.get("model"), body.get("model"))}
        return self.provider.answer(
            Received(request.method, route, request.headers | headers, json.dumps(body).encode())
        )

    def _invoke(self, request, model, stream):
        body = dict(request.body)
        deny_if(not body.pop("anthropic_version", None), "anthropic_version: Field required")
        for name in {"model", "stream", "cache_control"} & body.keys():
            raise Denied(400, f"{name}: Extra inputs are not permitted")
        betas = body.pop("anthropic_beta", [])
        deny_if(_NOT_ON_BEDROCK.intersection(betas), "invalid beta flag")
        body |= {"model": unquote(model), "stream": bool(stream)}
        reply = self._ask(request, "/v1/messages", body, **{"anthropic-beta": ",".join(betas)})
        if reply.status != 200:
            kind = {400: "ValidationException", 429: "ThrottlingException"}.get(
                reply.status, "InternalServerException"
            )
            return Raw(reply.status, {"message": reply.body["error"]["message"]}, {"x-amzn-errortype": kind})
        if not stream or reply.headers.get("content-type") == aws.EVENT_STREAM:
            return reply
        events = (json.loads(event.partition(b"data: ")[2]) for event in reply.body)
        frames = (aws.chunk_frame(event) for event in events if event["type"] != "ping")
        return Raw(200, frames, {"content-type": aws.EVENT_STREAM})

    def _raw_predict(self, request, model, verb):
        body = dict(request.body)
        deny_if("?" in request.path, "Cannot bind query parameter.")
        deny_if("authorization" not in request.headers, "API keys are not supported by this API.", 401)
        deny_if(not body.pop("anthropic_version", None), "anthropic_version: Field required")
        if model == "count-tokens":
            deny_if("model" not in body, "model: Field required")
            return self._ask(request, "/v1/messages/count_tokens", body)
        deny_if("model" in body, "model: Extra inputs are not permitted")
        deny_if(verb != ("streamRawPredict" if body.get("stream") else "rawPredict"), "The wrong method.")
        return self._ask(request, "/v1/messages", body | {"model": unquote(model)})

    def _compatible(self, request, route):
        deny_if("api-version" in request.path, "API version not supported")
        return self._deployed(request, route, request.body if request.raw else {})

    def _dated(self, request, route, deployment=None):
        deny_if(
            len(parse_qs(request.path.partition("?")[2]).get("api-version", [])) != 1,
            "Resource not found",
            404,
        )
        body = request.body if request.raw else {}
        return self._deployed(request, route, body | ({"model": deployment} if deployment else {}))

    def _deployed(self, request, route, body):
        """Azure's Responses names the deployment in its body, and the model in a header."""
        reply, name = self._ask(request, f"/v1/{route}", body), body.get("model")
        if route != "responses" or name not in self.deployments or reply.status != 200:
            return reply
        model = self.deployments[name]
        if isinstance(reply.body, dict):
            renamed = reply.body | {"model": name}
        else:
            renamed = (event.replace(f'"{model}"'.encode(), f'"{name}"'.encode()) for event in reply.body)
        return replace(reply, body=renamed, headers=reply.headers | {"x-ms-served-model": model})
