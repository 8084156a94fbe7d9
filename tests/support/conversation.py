"""A plain client that keeps its own history in any dialect, and knows nothing of prefixd."""

import copy
import json
from functools import cache
from itertools import takewhile

import httpx2

from tests.support.aws import EVENT_STREAM, read_events
from tests.support.converse import join_events
from tests.support.received import CLOUD_ROUTES, ROUTES

MODELS = {"chat": "gpt-5.5", "responses": "gpt-5.5", "messages": "claude-sonnet-5-5"}
MODELS |= {"converse": "global.anthropic.claude-sonnet-5-5", "gemini": "gemini-3.6-flash"}
WORDS = ("river", "stone", "lamp", "garden", "window", "paper", "cloud", "bridge", "music", "winter", "road")


def filler(label, tokens):
    """Text of about that many tokens, which starts with the label so that it can be traced."""
    return label + _words(tokens * 2 // 3)


@cache
def _words(count):
    return "".join(f" {WORDS[(index * index + index // 11) % 11]}" for index in range(count))


@cache
def _client():
    """It keeps no connection, since proxies come and go. Plain HTTP needs no certificates."""
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
    return httpx2.Client(timeout=120, limits=limits, verify=False, trust_env=False)


def tool(dialect, name):
    about = {"name": name, "description": f"The {name} tool."}
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    if dialect == "messages":
        return about | {"input_schema": schema}
    if dialect == "converse":
        return {"toolSpec": about | {"inputSchema": {"json": schema}}}
    function = about | {"parameters": schema}
    if dialect == "gemini":
        return function
    return {"type": "function"} | ({"function": function} if dialect == "chat" else function)


def message(dialect, role, content):
    """`content` is a text, or the dialect's own blocks."""
    if dialect not in CLOUD_ROUTES:
        return {"role": role, "content": content}
    if dialect == "converse":
        return {"role": role, "content": _blocks(content)}
    return {"role": "model" if role == "assistant" else role, "parts": _blocks(content)}


def _blocks(content):
    return [{"text": content}] if isinstance(content, str) else content


class Conversation:
    """`proxy` is anything with a `url`. Tools are names or native definitions. Further keywords go
    into every body; those of `say`, `answer_tools` and `send` into one."""

    def __init__(
        self, dialect, proxy, *, model=None, system=None, tools=(), headers=None, key="sk-test", **body
    ):
        self.dialect, self.proxy = dialect, proxy
        self.model = model or MODELS[dialect]
        self.system, self.tools, self.key = system, list(tools), key
        self.headers, self.options = dict(headers or {}), body
        self.history = []

    def say(self, content, **options):
        self.add_words(content)
        return self.send(**options)

    def add_words(self, content):
        said = message(self.dialect, "user", content)
        if self.dialect == "converse" and self.history and self.history[-1]["role"] == "user":
            said["content"] = self.history.pop()["content"] + said["content"]  # its roles must alternate
        self.history.append(said)

    def answer_tools(self, output, **options):
        self.add_tool_outputs(output)
        return self.send(**options)

    def add_tool_outputs(self, output):
        """Give every open tool call the same output."""
        calls = self._open_calls()
        assert calls, "The last reply called no tool"
        if self.dialect == "chat":
            self.history += [{"role": "tool", "tool_call_id": call, "content": output} for call in calls]
        elif self.dialect == "responses":
            self.history += [
                {"type": "function_call_output", "call_id": call, "output": output} for call in calls
            ]
        elif self.dialect == "converse":
            results = [{"toolResult": {"toolUseId": call, "content": _blocks(output)}} for call in calls]
            self.history.append({"role": "user", "content": results})
        elif self.dialect == "gemini":
            results = [{"functionResponse": {"name": call, "response": {"output": output}}} for call in calls]
            self.history.append({"role": "user", "parts": results})
        else:
            results = [{"type": "tool_result", "tool_use_id": call, "content": output} for call in calls]
            self.history.append({"role": "user", "content": results})

    def send(self, *, expect=200, headers=None, **body):
        """Post the history and append the reply. Any status but `expect` fails, unless that is None."""
        __tracebackhide__ = True
        path, content = self.path(**body), json.dumps(self.body(**body))
        headers = self.standard_headers() | self.headers | (headers or {})
        if hasattr(self.proxy, "post_in_process"):
            response = self.proxy.post_in_process(path, content, headers)
        else:
            response = _client().post(self.proxy.url + path, content=content, headers=headers)
        assert expect in (None, response.status_code), f"{response.status_code}: {response.text[:600]}"
        if response.status_code == 200:
            self.history += turn_of(self.dialect, response)
        return response

    def fork(self):
        twin = copy.copy(self)
        for name in ("history", "system", "tools", "headers", "options"):
            setattr(twin, name, copy.deepcopy(getattr(self, name)))
        return twin

    def path(self, **extra):
        if self.dialect in ROUTES:
            return ROUTES[self.dialect]
        options = {"model": self.model, "query": "?alt=sse"} | self.options | extra
        path = CLOUD_ROUTES[self.dialect][bool(options.get("stream"))].format(options["model"])
        return path + options["query"] if self.dialect == "gemini" and options.get("stream") else path

    def body(self, **extra):
        if self.dialect in CLOUD_ROUTES:
            options = self.options | extra
            in_body = {name: options[name] for name in options if name not in ("model", "stream", "query")}
            return self._cloud_body() | in_body
        body = {"model": self.model}
        if self.dialect == "messages":
            body |= {"max_tokens": 1024} | ({"system": self.system} if self.system else {})
            body["messages"] = self.history
        elif self.dialect == "responses":
            body |= {"store": False} | ({"instructions": self.system} if self.system else {})
            body["input"] = self.history
        else:
            body["messages"] = (
                [{"role": "system", "content": self.system}] if self.system else []
            ) + self.history
        if self.tools:
            body["tools"] = [
                tool(self.dialect, each) if isinstance(each, str) else each for each in self.tools
            ]
        return body | self.options | extra

    def _cloud_body(self):
        tools = [tool(self.dialect, each) if isinstance(each, str) else each for each in self.tools]
        if self.dialect == "converse":
            body = {"system": _blocks(self.system)} if self.system else {}
            body |= {"messages": self.history, "inferenceConfig": {"maxTokens": 1024}}
            return body | ({"toolConfig": {"tools": tools}} if tools else {})
        body = {"systemInstruction": {"parts": _blocks(self.system)}} if self.system else {}
        return (
            body
            | {"contents": self.history}
            | ({"tools": [{"functionDeclarations": tools}]} if tools else {})
        )

    def standard_headers(self):
        if self.dialect == "gemini":
            return {"content-type": "application/json", "x-goog-api-key": self.key}
        if self.dialect == "messages":
            return {
                "content-type": "application/json",
                "x-api-key": self.key,
                "anthropic-version": "2023-06-01",
            }
        return {"content-type": "application/json", "authorization": f"Bearer {self.key}"}

    def _open_calls(self):
        if self.dialect == "chat":
            return [call["id"] for call in self.history[-1].get("tool_calls", [])]
        if self.dialect == "messages":
            return [block["id"] for block in self.history[-1]["content"] if block["type"] == "tool_use"]
        if self.dialect == "converse":
            return [
                block["toolUse"]["toolUseId"] for block in self.history[-1]["content"] if "toolUse" in block
            ]
        if self.dialect == "gemini":
            return [
                part["functionCall"]["name"] for part in self.history[-1]["parts"] if "functionCall" in part
            ]
        latest = takewhile(lambda item: item.get("type") == "function_call", reversed(self.history))
        return [item["call_id"] for item in latest][::-1]


def events_of(response):
    lines = response.content.splitlines()
    return [json.loads(line[5:]) for line in lines if line.startswith(b"data:") and line != b"data: [DONE]"]


def turn_of(dialect, response):
    content_type = response.headers["content-type"]
    if dialect == "converse":
        is_stream = content_type == EVENT_STREAM
        return [
            join_events(read_events(response.content)) if is_stream else response.json()["output"]["message"]
        ]
    if dialect == "gemini":  # as Google's SDKs do, it keeps each event's content as a message
        events = events_of(response) if content_type.startswith("text/event-stream") else response.json()
        return [
            each["candidates"][0]["content"] for each in (events if isinstance(events, list) else [events])
        ]
    if content_type.startswith("text/event-stream"):
        join = {"chat": _join_chunks, "responses": _join_items, "messages": _join_blocks}[dialect]
        return join(events_of(response))
    body = response.json()
    if dialect == "chat":
        return [body["choices"][0]["message"]]
    return body["output"] if dialect == "responses" else [{"role": "assistant", "content": body["content"]}]


def _join_chunks(chunks):
    deltas = [choice["delta"] for chunk in chunks for choice in chunk.get("choices", [])]
    message = {
        "role": "assistant",
        "content": "".join(delta.get("content") or "" for delta in deltas) or None,
    }
    for piece in (piece for delta in deltas for piece in delta.get("tool_calls", [])):
        if "id" in piece:
            message.setdefault("tool_calls", []).append(
                {name: piece[name] for name in ("id", "type", "function")}
            )
        else:
            message["tool_calls"][piece["index"]]["function"]["arguments"] += piece["function"]["arguments"]
    return [message]


def _join_items(events):
    return [event["item"] for event in events if event["type"] == "response.output_item.done"]


def _join_blocks(events):
    blocks = []
    for event in events:
        if event["type"] == "content_block_start":
            blocks.append(event["content_block"])
        elif event["type"] == "content_block_delta":
            for name in event["delta"].keys() - {"type"}:
                blocks[-1][name] = blocks[-1].get(name, "") + event["delta"][name]
        elif event["type"] == "content_block_stop" and "partial_json" in blocks[-1]:
            blocks[-1]["input"] = json.loads(blocks[-1].pop("partial_json"))
    return [{"role": "assistant", "content": blocks}]
