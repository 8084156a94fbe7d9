"""A plain client that keeps its own history in any dialect, and knows nothing of prefixd."""

import copy
import json
from functools import cache
from itertools import takewhile

import httpx2

from tests.support.received import ROUTES

MODELS = {"chat": "gpt-5.5", "responses": "gpt-5.5", "messages": "claude-sonnet-5-5"}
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
    function = about | {"parameters": schema}
    return {"type": "function"} | ({"function": function} if dialect == "chat" else function)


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
        self.history.append({"role": "user", "content": content})
        return self.send(**options)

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
        else:
            results = [{"type": "tool_result", "tool_use_id": call, "content": output} for call in calls]
            self.history.append({"role": "user", "content": results})

    def send(self, *, expect=200, headers=None, **body):
        """Post the history and append the reply. Any status but `expect` fails, unless that is None."""
        __tracebackhide__ = True
        path, content = ROUTES[self.dialect], json.dumps(self.body(**body))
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

    def body(self, **extra):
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

    def standard_headers(self):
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
        latest = takewhile(lambda item: item.get("type") == "function_call", reversed(self.history))
        return [item["call_id"] for item in latest][::-1]


def events_of(response):
    lines = response.content.splitlines()
    return [json.loads(line[5:]) for line in lines if line.startswith(b"data:") and line != b"data: [DONE]"]


def turn_of(dialect, response):
    if response.headers["content-type"].startswith("text/event-stream"):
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
