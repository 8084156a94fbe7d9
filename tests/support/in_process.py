"""Carries model calls from a client to prefixd, and on to the fake provider, without sockets.

For tests of what is planned, which have no need to pay for HTTP twice a turn.
"""

import asyncio
import logging
from concurrent.futures import Future, ThreadPoolExecutor

import httpx
import httpx2

from tests.support.loopback import frame
from tests.support.received import Received
from tests.support.running import RunningProxy

_PATIENCE = 120
_provider_threads = ThreadPoolExecutor(64)  # a provider may block at a gate


class InProcessProxy(RunningProxy):
    """It still listens on its port, and still reaches any other server through one."""

    def __init__(self, app, provider):
        app.services.http._mounts[httpx._utils.URLPattern(provider.url)] = _ProviderTransport(provider)
        super().__init__(app)

    def post_in_process(self, path, body, headers):
        request = httpx2.Request("POST", self.url + path, content=body, headers=headers)
        call = _Call(request, self.port)
        asyncio.run_coroutine_threadsafe(self._serve(call), self._server.loop)
        return call.response.result(_PATIENCE)

    async def _serve(self, call):
        tasks, task = self._server.server_state.tasks, asyncio.current_task()
        tasks.add(task)  # so that a stop waits for it
        try:
            await self.app(call.scope, call.receive, call.send)
        except Exception:
            logging.exception("Exception in ASGI application")
        finally:
            tasks.discard(task)
            if not call.response.done():
                call.response.set_exception(httpx2.RemoteProtocolError("The response was cut off"))


class _Call:
    """As over HTTP, the client has its response at the last byte, while prefixd may still be at work."""

    def __init__(self, request, port):
        self.response = Future()
        self.scope = {
            "type": "http",
            "method": request.method,
            "path": request.url.path,
            "raw_path": request.url.raw_path.partition(b"?")[0],
            "query_string": request.url.query,
            "headers": [(name.lower(), value) for name, value in request.headers.raw],
            "client": ("127.0.0.1", 0),
            "server": ("127.0.0.1", port),
        }
        self._request, self._chunks = request, []
        self._unread, self._ended = True, asyncio.Event()

    async def receive(self):
        if self._unread:
            self._unread = False
            return {"type": "http.request", "body": self._request.content}
        await self._ended.wait()
        return {"type": "http.disconnect"}

    async def send(self, message):
        if message["type"] == "http.response.start":
            self._status, self._headers = message["status"], message["headers"]
            return
        self._chunks.append(message.get("body", b""))
        if not message.get("more_body"):
            self._ended.set()
            body = b"".join(self._chunks)
            self.response.set_result(
                httpx2.Response(self._status, headers=self._headers, content=body, request=self._request)
            )


class _ProviderTransport(httpx.AsyncBaseTransport):
    def __init__(self, provider):
        self._provider = provider

    async def handle_async_request(self, request):
        if self._provider.stopped:
            raise httpx.ConnectError("The provider has stopped")
        body = b"".join([chunk async for chunk in request.stream])
        target = request.extensions.get("target", request.url.raw_path).decode()
        received = Received(
            request.method, target, {"host": request.url.netloc.decode(), **request.headers}, body
        )
        reply = await _in_thread(self._provider.answer, received)
        headers, content = frame(reply)
        return httpx.Response(reply.status, headers=headers, stream=_Stream(content))


class _Stream(httpx.AsyncByteStream):
    def __init__(self, content):
        self._content = content

    async def __aiter__(self):
        if isinstance(self._content, bytes):
            yield self._content
            return
        chunks = iter(self._content)
        try:
            while (chunk := await _in_thread(next, chunks, None)) is not None:
                yield chunk
        except ConnectionError:
            raise httpx.ReadError("The stream was cut off") from None


def _in_thread(function, *arguments):
    return asyncio.get_running_loop().run_in_executor(_provider_threads, function, *arguments)
