"""Samples of every block and item that the installed SDKs can send, made from their own types."""

import typing
from collections.abc import Mapping
from enum import Enum
from functools import cache
from types import NoneType, UnionType

import botocore.session
import typing_extensions
from anthropic.types import ContentBlockParam
from anthropic.types.beta import BetaContentBlockParam
from google.genai.types import Part
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import ResponseInputItemParam

# The members in which the SDKs nest further content. Other unions are options.
NESTED = ("content", "output", "outputs", "results", "source", "tool_references", "frames", "operation")
_WRAPPERS = (typing.Annotated, typing_extensions.Required, typing_extensions.NotRequired)


def messages_of(dialect):
    """One message or item for each type of content, at every depth."""
    if dialect == "converse":
        block = botocore.session.Session().get_service_model("bedrock-runtime").shape_for("ContentBlock")
        return [{"role": "user", "content": [each]} for each in _aws_samples(block)]
    if dialect == "gemini":
        parts = ({name: each} for name, found in _genai_members(Part).items() for each in found)
        return [{"role": "user", "parts": [part]} for part in parts]
    if dialect == "messages":
        blocks = samples(ContentBlockParam) + samples(BetaContentBlockParam)
        return [{"role": "user", "content": [block]} for block in blocks]
    return samples(ChatCompletionMessageParam if dialect == "chat" else ResponseInputItemParam)


def types_in(value):
    """The `type` of a message and of all the content in it."""
    if isinstance(value, list):
        return set().union(*map(types_in, value))
    if not isinstance(value, dict):
        return set()
    return {value.get("type")} - {None} | types_in([value.get(key) for key in NESTED])


def members_in(message):
    """The same, where a block has no `type`, and goes by the member that holds it."""
    blocks = message.get("parts") or message["content"]
    inner = (each for block in blocks for each in block.get("toolResult", {}).get("content", []))
    return {name for block in (*blocks, *inner) for name in block}


def _aws_samples(shape, name=""):
    if shape.type_name == "list":
        return [[each] for each in _aws_samples(shape.member, name)]
    if shape.type_name in ("string", "blob"):
        return getattr(shape, "enum", [])[:1] or [f"the {name}"]
    if shape.type_name != "structure":
        return [False if shape.type_name == "boolean" else 1]
    if shape.is_document_type:
        return [{"key": "value"}]
    options = {name: _aws_samples(member, name) for name, member in shape.members.items()}
    if shape.is_tagged_union:
        return [{name: each} for name, found in options.items() for each in found]
    return _varied(options, ("content", "source"))


def _genai_members(model, depth=0):
    fields = model.model_fields.values() if depth < 4 else ()
    options = {field.alias: samples(field.annotation, field.alias, depth + 1) for field in fields}
    return {name: found for name, found in options.items() if found}


def samples(annotation, name="", depth=0):
    """A string is named after the member that holds it."""
    annotation = getattr(annotation, "__value__", annotation)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in _WRAPPERS:
        return samples(arguments[0], name, depth)
    if origin in (typing.Union, UnionType):
        return [
            each for option in arguments if option is not NoneType for each in samples(option, name, depth)
        ]
    if origin is typing.Literal:
        return list(arguments)
    if typing_extensions.is_typeddict(annotation):
        return _objects(annotation, depth) if depth < 6 else [{}]
    if isinstance(annotation, type) and issubclass(annotation, Part.__base__):
        options = _genai_members(annotation, depth)
        if "fileData" in options:  # a part of a function's response, which sets one member
            return [{name: found[0]} for name, found in options.items()]
        return _varied(options, ("parts",))
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return [next(iter(annotation)).value]
    if annotation is bytes:
        return [f"the {name}"]
    if isinstance(origin, type) and issubclass(origin, Mapping):
        return [{"key": "value"}]
    if origin and arguments[0] is not bytes:
        return [[each] for each in samples(arguments[0], name, depth)]
    return {str: [f"the {name}"], int: [1], float: [1.0], bool: [False], object: [{"key": "value"}]}.get(
        annotation, []
    )


@cache
def _objects(annotation, depth):
    members = typing_extensions.get_type_hints(annotation, include_extras=True)
    options = {name: found for name, member in members.items() if (found := samples(member, name, depth + 1))}
    return _varied(options, (*NESTED, "tool_calls", "file_type"))


def _varied(options, names):
    first = {name: found[0] for name, found in options.items()}
    varied = (name for name in options if name in names)
    return [first, *(first | {name: other} for name in varied for other in options[name][1:])]
