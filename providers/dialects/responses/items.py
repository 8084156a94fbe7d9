"""The types of item in a Responses history, and the parts that each is read into."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from providers.content import Part
from providers.dialects.openai_content import clipped_arguments, locate_content, text_writer
from providers.parsing import media
from providers.parsing.parts import (
    Fields,
    Located,
    as_one_block,
    find,
    ids,
    reasoning,
    sealed,
    string,
    unknown,
    unmarked,
)
from providers.util.loose_json import as_object, as_text
from providers.util.rawjson import dumps

Item = dict[str, Any]
Reader = Callable[[Item], Iterable[Located]]

ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}
OUTPUTS = ("function_call_output", "custom_tool_call_output")

_PER_SEND = ("id", "status", "internal_chat_message_metadata_passthrough")
_TEXT_PART = text_writer("input_text")


def type_of(item: Item) -> str:
    return string(item.get("type")) or ("message" if "role" in item else "item_reference")


def locate_item(item: Item) -> Iterator[Located]:
    kind, call_id = type_of(item), string(item.get("call_id"))
    if kind == "message":
        yield from locate_content(item.get("content"), ("content",), _TEXT_PART)
    elif kind in ARGUMENTS:
        key, name, is_async = ARGUMENTS[kind], string(item.get("name")), bool(item.get("async"))
        part = Part("call", string(item.get(key)), call_id, name, needs=_needs(item), background=is_async)
        yield Located(part, (key,), clipped_arguments if key == "arguments" else dumps)
    elif kind in OUTPUTS:
        yield from locate_content(item.get("output"), ("output",), _TEXT_PART, call_id)
    elif kind == "reasoning":
        encrypted = string(item.get("encrypted_content"))
        text = "" if encrypted else "".join(as_text(text) for text, _ in find(item, "content.*.text"))
        part = reasoning(text, string(item.get("id")) or encrypted)
        yield Located(sealed(part, encrypted) if encrypted else part)
    else:
        lasting = {key: value for key, value in unmarked(item).items() if key not in _PER_SEND}
        located = _READERS.get(kind, _unknown)(item)
        yield from as_one_block(item if kind == "item_reference" else lasting, call_id, located)


def _needs(item: Item) -> tuple[str, ...]:
    """A program can call other tools, and an MCP call follows its approval."""
    return ids(as_object(item.get("caller")).get("caller_id"), item.get("approval_request_id"))


def _ref(item: Item) -> str:
    return string(item.get("call_id") or item.get("id"))


def _like_call(item: Item, hosted: bool) -> Part:
    name = as_text(item.get("name")) or type_of(item).removesuffix("_call")
    return Part("call", "", _ref(item), name, hosted=hosted, needs=_needs(item))


def _like_result(item: Item, hosted: bool) -> Part:
    failed = item.get("status") == "failed" or bool(item.get("error"))
    return Part("result", "", _ref(item), hosted=hosted, failed=failed)


def _call(fields: Fields, hosted: bool = False) -> Reader:
    return lambda item: fields.locate(item, (), _like_call(item, hosted))


def _output(fields: Fields, hosted: bool = False) -> Reader:
    return lambda item: fields.locate(item, (), _like_result(item, hosted))


def _both(*readers: Reader) -> Reader:
    return lambda item: (located for read in readers for located in read(item))


def _hosted(call: Fields, output: Fields) -> Reader:
    """One item for a call that the provider ran, with its result."""
    return _both(_call(call, hosted=True), _output(output, hosted=True))


def _images(*patterns: str) -> Reader:
    """Where only an image may stand, so no stub can."""
    return lambda item: (
        Located(replace(media.image(string(source), _ref(item)), fixed=True))
        for pattern in patterns
        for source, _ in find(item, pattern)
    )


def _whole(like: Part, *facts: str) -> Reader:
    return lambda item: Fields(facts=facts).locate(item, (), like)


def _tools(item: Item) -> Iterable[Located]:
    found = (name for pattern in ("tools.*.name", "tools.*.tools.*.name") for name, _ in find(item, pattern))
    return Fields(facts=("tools",)).locate(item, (), Part("tools", provides=ids(*found)))


def _tool_search(read: Reader) -> Reader:
    """When the provider searches, the call and its output have no id in common."""
    return lambda item: read({**item, "id": None})


def _video_call(item: Item) -> Iterable[Located]:
    like = replace(_like_call(item, False), needs=ids(item.get("video_id") or item.get("file_id")))
    return Fields(facts=("video_id", "file_id")).locate(item, (), like)


def _video_output(item: Item) -> Iterator[Located]:
    like = _like_result(item, False)
    yield from Fields(("output",) if isinstance(item.get("output"), str) else ()).locate(item, (), like)
    yield from _images("output.frames.*.image_url")(item)
    for source, _ in find(item, "output.audio.audio_url"):
        yield Located(replace(media.recording("audio", string(source), like.ref), fixed=True))


def _approval(item: Item) -> Iterable[Located]:
    verdict = "Approved." if item.get("approve") else "Refused."
    text = f"{verdict} {as_text(item.get('reason'))}".rstrip()
    return [
        Located(Part("result", text, string(item.get("approval_request_id")), fixed=True, from_user=True))
    ]


def _mcp_call(item: Item) -> Iterator[Located]:
    arguments = replace(
        _like_call(item, True), text=string(item.get("arguments")), fixed="arguments" not in item
    )
    yield Located(arguments, ("arguments",), clipped_arguments)
    yield from _output(Fields(("output",), ("error",)), hosted=True)(item)


def _agent_message(item: Item) -> Iterable[Located]:
    fields = Fields(("content.*.text",), (), ("content.*.encrypted_content",))
    fields = Fields(("content",)) if isinstance(item.get("content"), str) else fields
    return fields.locate(item, (), Part("document", name=as_text(item.get("author"))))


def _unknown(item: Item) -> Iterable[Located]:
    answers = type_of(item).endswith(("_output", "_response"))
    return [unknown(item, needs=_ref(item)) if answers else unknown(item, provides=_ref(item))]


_READERS: dict[str, Reader] = {
    # Tools that the client runs.
    "shell_call": _call(Fields(("action.commands.*",))),
    "shell_call_output": _output(Fields(("output.*.stdout", "output.*.stderr"))),
    "local_shell_call": _call(Fields(("action.command.*",))),
    "local_shell_call_output": _output(Fields(("output",))),
    "apply_patch_call": _call(Fields(("operation.diff",), ("operation.path",))),
    "apply_patch_call_output": _output(Fields(("output",))),
    "computer_call": _call(Fields(facts=("action", "actions", "pending_safety_checks"))),
    "computer_call_output": _both(_output(Fields()), _images("output.image_url", "output.file_id")),
    "video_metadata_call": _video_call,
    "video_metadata_call_output": _output(Fields(("output",))),
    "video_read_call": _video_call,
    "video_read_call_output": _video_output,
    "tool_search_call": _tool_search(_call(Fields(facts=("arguments",)))),
    "tool_search_output": _both(_tool_search(_output(Fields())), _tools),
    # Tools that the provider runs. What is approved, or has a fingerprint, must stay as it is.
    "web_search_call": _hosted(
        Fields(facts=("action",)), Fields(("results.*.snippet", "results.*.caption"), ("results.*.url",))
    ),
    "file_search_call": _hosted(
        Fields(facts=("queries",)), Fields(("results.*.text",), ("results.*.filename",))
    ),
    "code_interpreter_call": _both(
        _hosted(Fields(("code",)), Fields(("outputs.*.logs",))), _images("outputs.*.url")
    ),
    "image_generation_call": _both(
        _hosted(Fields(("revised_prompt",)), Fields(facts=("error",))), _images("result")
    ),
    "mcp_call": _mcp_call,
    "mcp_list_tools": _tools,
    "mcp_approval_request": _call(Fields(facts=("arguments",))),
    "mcp_approval_response": _approval,
    "program": _call(Fields(facts=("code",)), hosted=True),
    "program_output": _output(Fields(("result",)), hosted=True),
    "clock_call": _call(Fields(), hosted=True),
    "clock_call_output": _output(Fields(facts=("output",)), hosted=True),
    # The rest.
    "agent_message": _agent_message,
    "compaction": lambda item: Fields(encrypted=("encrypted_content",)).locate(item, (), Part("summary")),
    "additional_tools": _whole(Part("setting"), "tools"),
    "configuration_update": _whole(Part("setting"), "tools", "text"),
    "compaction_trigger": _whole(Part("setting")),
    "reasoning_deadline": _whole(Part("setting"), "deadline"),
    "current_time_reminder": _whole(Part("setting"), "current_time"),
    "item_reference": _whole(Part("setting")),
}
