"""Hypothesis strategies that damage valid requests. PREFIXD_TEST_FUZZ_EXAMPLES sets the cases per test."""

import copy
import json
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tests.support.conversation import MODELS, Conversation, filler, tool
from tests.support.received import CLOUD_ROUTES

fuzz = settings(
    max_examples=int(os.environ.get("PREFIXD_TEST_FUZZ_EXAMPLES", "100")),
    suppress_health_check=list(HealthCheck),
)

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE_URL, MARKER = f"data:image/png;base64,{PNG}", {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
SYSTEM = f"Today is 2026-03-01. {filler('Be brief.', 150)}"
TODOS = {"todos": [{"content": "Read it", "status": "pending", "priority": "high"}]}
RECORDS = {"records": [{"key": "cwd", "body": "/src", "authority": "runtime", "retention": "latest"}]}
WORDS = """
    model messages input system instructions tools content role type text id call_id tool_calls tool_call_id
    function arguments name output stream stream_options max_tokens max_output_tokens thinking reasoning
    tool_choice cache_control prompt_cache_key prompt_cache_options prompt_cache_breakpoint ttl metadata user
    user_id previous_response_id conversation context_management edits compaction truncation prefixd records
    assistant developer tool tool_use tool_result image message function_call function_call_output
    item_reference additional_tools defer_loading custom source n key body
    toolConfig toolSpec toolUse toolResult toolUseId cachePoint reasoningContent document json inferenceConfig
    contents parts systemInstruction system_instruction functionDeclarations functionCall
    functionResponse response args thought thoughtSignature inlineData generationConfig cachedContent
""".split()  # noqa: SIM905
ODD = [
    None,
    True,
    False,
    0,
    -1,
    0.5,
    10**30,
    10**400,
    "",
    " ",
    "\ud835",
    "\x00\u2028",
    "<|endoftext|>",
    "{",
    "\\ud",
]

words = st.sampled_from(WORDS)
values = st.recursive(
    st.sampled_from(ODD) | words | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words | st.just("\ud835"), inner, max_size=3),
    max_leaves=5,
)
noise = st.binary(max_size=4) | st.sampled_from(
    [
        b'"',
        b"\\",
        b"[",
        b"]",
        b"{",
        b"}",
        b",",
        b"\\ud835",
        b"1e999",
        b"NaN",
        b"[" * 3000,
        b'"messages":[',
        b"\xed\xa0\xb5",
    ]
)


def _chat_round(number, result):
    call = {
        "id": f"call_{number}",
        "type": "function",
        "function": {"name": "read", "arguments": json.dumps(TODOS)},
    }
    image = {"type": "image_url", "image_url": {"url": IMAGE_URL, "detail": "high"}}
    return [
        {"role": "user", "content": [image, {"type": "text", "text": f"Question {number}"}]},
        {"role": "assistant", "content": None, "tool_calls": [call], "reasoning_content": "Hm"},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
        {"role": "assistant", "content": f"Answer {number}"},
    ]


def _responses_round(number, result):
    call = {"type": "function_call", "id": f"fc_{number}", "name": "read", "arguments": json.dumps(TODOS)}
    image = {"type": "input_image", "image_url": IMAGE_URL}
    return [
        {"role": "user", "content": [image, {"type": "input_text", "text": f"Question {number}"}]},
        {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "gAAA"},
        call | {"call_id": f"call_{number}"},
        {"type": "function_call_output", "call_id": f"call_{number}", "output": result},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": f"Answer {number}"}],
        },
    ]


def _messages_round(number, result):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    thinking = {"type": "thinking", "thinking": "Hm", "signature": f"sig{number}"}
    call = {"type": "tool_use", "id": f"toolu_{number}", "name": "read", "input": TODOS}
    answer = {"type": "tool_result", "tool_use_id": call["id"], "content": [{"type": "text", "text": result}]}
    return [
        {"role": "user", "content": [image, {"type": "text", "text": f"Question {number}"}]},
        {"role": "assistant", "content": [thinking, call]},
        {"role": "user", "content": [answer]},
        {"role": "assistant", "content": f"Answer {number}"},
    ]


def _converse_round(number, result):
    image = {"image": {"format": "png", "source": {"bytes": PNG}}}
    thinking = {"reasoningContent": {"reasoningText": {"text": "Hm", "signature": f"sig{number}"}}}
    call = {"toolUseId": f"tooluse_{number}", "name": "read", "input": TODOS}
    answer = {"toolUseId": call["toolUseId"], "content": [{"text": result}, {"json": TODOS}]}
    return [
        {"role": "user", "content": [image, {"text": f"Question {number}"}]},
        {"role": "assistant", "content": [thinking, {"toolUse": call}]},
        {"role": "user", "content": [{"toolResult": answer}]},
        {"role": "assistant", "content": [{"text": f"Answer {number}"}]},
    ]


def _gemini_round(number, result):
    image, call = {"inlineData": {"mimeType": "image/png", "data": PNG}}, {"name": "read", "args": TODOS}
    calls = [{"functionCall": call, "thoughtSignature": f"sig{number}"}, {"function_call": call}]
    answers = [
        {"functionResponse": {"name": "read", "response": each}} for each in ({"output": result}, TODOS)
    ]
    return [
        {"role": "user", "parts": [image, {"text": f"Question {number}"}]},
        {"role": "model", "parts": [{"text": "Hm", "thought": True}, *calls]},
        {"role": "user", "parts": answers},
        {"role": "model", "parts": [{"text": f"Answer {number}"}, {"text": "", "thoughtSignature": "end"}]},
    ]


_ROUNDS = {"chat": _chat_round, "responses": _responses_round, "messages": _messages_round}
_ROUNDS |= {"converse": _converse_round, "gemini": _gemini_round}


def valid_request(dialect, rounds):
    """Each holds the one before it, so that they make a conversation."""
    one_round = _ROUNDS[dialect]
    history = [item for n in range(rounds) for item in one_round(n, filler(f"src/file{n}.py", 500))]
    history.append(one_round(rounds, "")[0])
    body = {
        "model": MODELS[dialect],
        "tools": [tool(dialect, "read"), tool(dialect, "write")],
        "stream": False,
    }
    if dialect in CLOUD_ROUTES:
        marker = [{"cachePoint": {"type": "default", "ttl": "1h"}}] * (dialect == "converse")
        talk = Conversation(dialect, None, system=[{"text": SYSTEM}, *marker], tools=["read", "write"])
        talk.history = history
        body = talk.body()
    elif dialect == "chat":
        body |= {"messages": [{"role": "system", "content": SYSTEM}, *history], "max_completion_tokens": 100}
    elif dialect == "responses":
        body |= {"instructions": SYSTEM, "input": history, "reasoning": {"effort": "low"}, "store": False}
    else:
        system = [{"type": "text", "text": SYSTEM} | MARKER]
        body |= {"system": system, "messages": history, "max_tokens": 100, "thinking": {"type": "adaptive"}}
    return json.loads(json.dumps(body))


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _places(node[key])


@st.composite
def damaged_values(draw, body):
    """Valid JSON in which a few values are replaced, removed, added or moved."""
    body = copy.deepcopy(body)
    for _ in range(draw(st.integers(1, 4))):
        places = list(_places(body))
        node, key = draw(st.sampled_from(places) | st.sampled_from([(body, key) for key in body]))
        match draw(st.sampled_from(["replace", "remove", "add", "move"])):
            case "remove":
                del node[key]
            case "add" if isinstance(node, dict):
                node[draw(words)] = copy.deepcopy(draw(values))
            case "move":
                source, name = draw(st.sampled_from(places))
                node[key] = copy.deepcopy(source[name])
            case _:
                node[key] = copy.deepcopy(draw(values))
    return json.dumps(body).encode()


@st.composite
def damaged_bytes(draw, body):
    raw = json.dumps(body).encode()
    joints = [at for at, byte in enumerate(raw) if byte in b'[]{},:"']
    for at in sorted(draw(st.lists(st.sampled_from(joints), min_size=1, max_size=3)), reverse=True):
        raw = raw[:at] + draw(noise) + raw[at + draw(st.integers(0, 3)) :]
    return raw


def damaged(body):
    return st.integers(0, 4).flatmap(lambda n: damaged_values(body) if n else damaged_bytes(body))
