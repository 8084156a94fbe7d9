"""Save conversations that hold many types of block, as a release stores them.

python -m tests.formats.content_sample NAME PATH-OF-ITS-PREFIXD
"""

import sys

from tests.e2e.compaction.histories import reads, said, text, tool_round
from tests.formats.sample import released_proxy
from tests.support import Conversation, filler
from tests.support.media import attachment, data_url, encoded, pdf, png, wav
from tests.support.plans import conversation
from tests.support.received import ROUTES

PICTURE, NOVEL = png(640, 480), {"type": "hologram", "frames": 3}


def chat_blocks():
    legacy = said("assistant", None) | {"function_call": {"name": "tail", "arguments": "{}"}}
    thought = {
        "reasoning_content": "Hm.",
        "reasoning_details": [{"type": "reasoning.text", "signature": "s"}],
    }
    shown = [
        {"type": "input_audio", "input_audio": {"data": encoded(wav(1, rate=500)), "format": "wav"}},
        {"type": "file", "file": {"file_data": data_url("text/plain", b"Notes"), "filename": "a.txt"}},
        NOVEL,
        {"type": "image_url", "image_url": {"url": data_url("image/png", PICTURE)}},
    ]
    return [legacy, said("function", "ok"), said("assistant", "Show me.") | thought, said("user", shown)]


def responses_blocks():
    printed = [{"stdout": "a.py", "stderr": "slow", "outcome": {"type": "exit", "exit_code": 0}}]
    shown = [attachment("responses", "a.pdf", data=pdf(1)), NOVEL]
    return [
        {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"query": "stone"}},
        {"type": "mcp_call", "id": "mcp_1", "name": "tail", "arguments": "{}", "output": "ok"},
        {"type": "shell_call", "call_id": "sh", "action": {"commands": ["ls", "pwd"]}},
        {"type": "shell_call_output", "call_id": "sh", "output": printed},
        said("user", [*shown, {"type": "input_image", "image_url": data_url("image/png", PICTURE)}]),
    ]


def messages_blocks():
    texts = [text("messages", "One."), text("messages", "Two.")]
    ran = {"type": "bash_code_execution_result", "stdout": "a.py", "stderr": "slow"}
    reply = [
        {"type": "server_tool_use", "id": "srv", "name": "bash_code_execution", "input": {"command": "ls"}},
        {"type": "bash_code_execution_tool_result", "tool_use_id": "srv", "content": ran},
    ]
    shown = [
        {"type": "document", "source": {"type": "content", "content": texts}, "context": "A list"},
        {"type": "search_result", "source": "wiki", "title": "Stone", "content": texts},
        NOVEL,
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded(PICTURE)}},
    ]
    return [said("assistant", reply), said("user", shown)]


def converse(dialect, step, proxy, provider):
    """With a cut that is made of stubs, or one that is a digest, and a placeholder."""
    blocks = {"chat": chat_blocks, "responses": responses_blocks, "messages": messages_blocks}[dialect]
    talk = Conversation(dialect, proxy, tools=["read"], headers={"x-prefixd-session": f"{dialect}-{step}"})
    if dialect == "responses":
        added = {"type": "function", "name": "more", "description": "Long words. " * 2000, "parameters": {}}
        talk.history.append({"type": "additional_tools", "role": "developer", "tools": [added]})
    talk.history += [
        said("user", [attachment(dialect, "task.pdf", data=pdf(1)), text(dialect, step)]),
        *blocks(),
    ]
    repeats = (item for n in range(30) for item in tool_round(dialect, f"c{n}", filler("same", 1500)))
    talk.history += repeats if step == "stubs" else reads(dialect, "file", 30)
    talk.history += [*reads(dialect, "last", 2, 1000), *blocks()]
    for turn in range(4):
        talk.system = f"Now: 10:0{turn}\n{filler('Rules', 300)}"
        response = talk.say(f"Go on, {turn}.")
    talk.history.pop()
    assert ("was removed here" if step == "stubs" else "this digest") in provider.last.text, (dialect, step)
    sent = provider.last.raw.decode()
    return {
        "dialect": dialect,
        "id": conversation(response),
        "headers": talk.headers,
        "request": talk.body(),
        "sent": sent,
    }


def main(name, command):
    with released_proxy(name, {"max_tokens": 24_000}, command=(command,)) as (proxy, provider, sample):
        steps = ((dialect, step) for dialect in ROUTES for step in ("stubs", "digest"))
        sample["conversations"] = [converse(*step, proxy, provider) for step in steps]


if __name__ == "__main__":
    main(*sys.argv[1:])
