"""A request as the model would read it: blocks in prompt order, whatever their JSON spelling."""

import difflib
import hashlib
import json
import re
from base64 import b64decode
from dataclasses import dataclass, field, replace

MARKER_FIELDS = ("cache_control", "prompt_cache_breakpoint")
TEXT_KINDS = ("text", "input_text", "output_text")
IMAGE_KINDS = ("image", "image_url", "input_image")
THINKING_KINDS = ("thinking", "redacted_thinking")
IMAGE_TOKENS, PAGE_TOKENS, RECORDING_TOKENS = 800, 1500, 100


@dataclass(frozen=True)
class Block:
    role: str  # "tools" for a tool's definition
    kind: str
    text: str
    detail: str = ""  # whatever else tells two blocks apart: ids, signatures, image data
    opens: bool = False  # the first block of a turn
    marker: dict | None = field(default=None, compare=False)
    path: str = field(default="", compare=False)
    media_tokens: int = 0

    @property
    def tokens(self):
        return self.media_tokens or len(self.text) // 4 + 1 + 3 * self.opens

    def __str__(self):
        return f"{'>' if self.opens else ' '} {self.role} {self.kind} [{self.detail}] {self.text}"


def digest(*parts):
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="surrogatepass")).hexdigest()[:32]


def parts_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def items_of(body):
    items = body.get("input", [])
    return [{"role": "user", "content": items}] if isinstance(items, str) else items


def read_blocks(dialect, body, model):
    """Of the history, nothing before the provider's newest compaction is read."""
    blocks = _all_blocks(dialect, body, model)
    summaries = [at for at, block in enumerate(blocks) if block.kind == "compaction"]
    start = max(summaries, default=0)
    return [
        block
        for block in blocks[:start]
        if not block.path.startswith(("messages", "input")) or block.role == "developer"
    ] + blocks[start:]


def _all_blocks(dialect, body, model):
    tools = [
        Block("tools", "tool", _spell(tool), marker=_marker(tool), path=f"tools.{index}")
        for index, tool in enumerate(body.get("tools") or [])
        if not tool.get("defer_loading")
    ]
    if dialect == "chat":
        return tools + _chat(body, model)
    if dialect == "messages":
        return tools + _messages(body)
    instructions = _content("system", body.get("instructions") or None, "instructions")
    if model.instructions_last:
        return tools + _responses(body) + [replace(block, kind="uncached") for block in instructions]
    return tools + _turn(instructions) + _responses(body)


def assert_extends(earlier, later):
    """Fail, with a diff, unless the later request starts with the whole prompt of the earlier one."""
    __tracebackhide__ = True
    before = [block for block in earlier.blocks if block.kind != "uncached"]
    after = later.blocks[: len(before)]
    if before == after:
        return
    index = next((i for i, (a, b) in enumerate(zip(before, after, strict=False)) if a != b), len(after))
    sides = (_lines(blocks[index : index + 3]) for blocks in (before, later.blocks))
    diff = "\n".join(list(difflib.unified_diff(*sides, "earlier", "later", lineterm="", n=1))[:40])
    raise AssertionError(f"The prefix breaks at block {index} ({before[index].path}):\n{diff}")


def _lines(blocks):
    lines = [line for block in blocks for line in str(block).split("\n")]
    return [ascii(line[at : at + 160]) for line in lines for at in range(0, len(line) + 1, 160)]


def _chat(body, model):
    blocks = []
    asked = max((at for at, message in enumerate(body["messages"]) if message["role"] == "user"), default=0)
    for index, message in enumerate(body["messages"]):
        role, path = message["role"], f"messages.{index}"
        if model.drops_late_system and index and role in ("system", "developer"):
            continue
        own = _content(role, message.get("content") or None, f"{path}.content")
        if role == "tool":
            own.insert(0, Block(role, "result", "", message["tool_call_id"], path=path))
        if message.get("reasoning_content") and not (model.drops_earlier_reasoning and index < asked):
            own.insert(0, Block(role, "reasoning", message["reasoning_content"], path=path))
        for entry in message.get("reasoning_details") or message.get("thinking_blocks") or []:
            text = entry.get("text") or entry.get("thinking", "")
            own.insert(0, Block(role, "thinking", text, entry.get("signature") or entry["data"], path=path))
        for call in message.get("tool_calls") or []:
            own.append(Block(role, "call", _call_text(call[call["type"]]), call["id"], path=path))
        blocks += _turn(own)
    return blocks


def _responses(body):
    blocks = []
    for index, item in enumerate(items_of(body)):
        kind, path = item.get("type", "message"), f"input.{index}"
        if kind == "message":
            own = _content(item["role"], item["content"], f"{path}.content")
        elif kind in ("function_call", "custom_tool_call"):
            own = [Block("assistant", "call", _call_text(item), item["call_id"], path=path)]
        elif kind in ("function_call_output", "custom_tool_call_output"):
            own = [Block("tool", "result", "", item["call_id"], path=path)]
            own += _content("tool", item["output"], f"{path}.output")
        elif kind == "reasoning":
            own = [Block("assistant", kind, "", item.get("encrypted_content") or item["id"], path=path)]
        else:
            own = [Block(item.get("role", ""), kind, _spell(item, "id"), path=path)]
        blocks += _turn(own)
    return blocks


def _messages(body):
    blocks = _turn(_content("system", body.get("system") or None, "system"))
    role = None
    for index, message in enumerate(body["messages"]):
        own = _content(message["role"], message["content"], f"messages.{index}.content")
        blocks += own if message["role"] == role else _turn(own)  # turns of one role are merged
        role = message["role"]
    return blocks


def _content(role, content, path):
    return [
        block
        for index, part in enumerate(parts_of(content))
        for block in _part(role, part, f"{path}.{index}")
    ]


def _part(role, part, path):
    kind, where = part["type"], {"marker": _marker(part), "path": path}
    if kind in TEXT_KINDS:
        return [Block(role, "text", part["text"], **where)]
    if tokens := _media_tokens(part):
        return [Block(role, kind, "", digest(_spell(part)), media_tokens=tokens, **where)]
    if kind in THINKING_KINDS:
        return [Block(role, kind, part.get("thinking", ""), part.get("signature") or part["data"], **where)]
    if kind == "tool_use":
        return [Block(role, "call", f"{part['name']}({_spell(part['input'])})", part["id"], **where)]
    if kind == "tool_result":
        own = [Block(role, "result", "", part["tool_use_id"], path=path)]
        own += _content("tool", part.get("content") or None, f"{path}.content")
        return [*own[:-1], replace(own[-1], marker=where["marker"] or own[-1].marker)]
    return [Block(role, kind, _spell(part), **where)]


def _media_tokens(part):
    """A file whose id is `file-of-N` has N tokens, and a PDF costs by the page."""
    if part["type"] in IMAGE_KINDS:
        return IMAGE_TOKENS
    if part["type"] in ("input_audio", "video_url"):
        return RECORDING_TOKENS
    holder = part.get("file") or part.get("source") or part
    if part["type"] not in ("file", "input_file", "document") or holder.get("type") in ("text", "content"):
        return 0
    if stated := re.fullmatch(r"file-of-(\d+)", holder.get("file_id", "")):
        return int(stated[1])
    data = b64decode((holder.get("file_data") or holder["data"]).rpartition(",")[2])
    return data.count(b"/Type /Page/") * PAGE_TOKENS or len(data) // 4


def _turn(blocks):
    return [replace(block, opens=True) for block in blocks[:1]] + blocks[1:]


def _call_text(call):
    return f"{call['name']}({call.get('arguments', call.get('input'))})"


def _marker(part):
    return part.get("cache_control") or part.get("prompt_cache_breakpoint")


def _spell(fields, *without):
    kept = {name: value for name, value in fields.items() if name not in MARKER_FIELDS + without}
    return json.dumps(kept, ensure_ascii=False, separators=(",", ":"))
