"""Samples of every block and item that the installed SDKs can send, made from their own types."""

import typing
from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType

import typing_extensions
from anthropic.types import ContentBlockParam
from anthropic.types.beta import BetaContentBlockParam
from openai.types.chat import ChatCompletionMessageParam
from openai.types.responses import ResponseInputItemParam

# The members in which the SDKs nest further content. Other unions are options.
NESTED = ("content", "output", "outputs", "results", "source", "tool_references", "frames", "operation")
_WRAPPERS = (typing.Annotated, typing_extensions.Required, typing_extensions.NotRequired)


def messages_of(dialect):
    """One message or item for each type of content, at every depth."""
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
    first = {name: found[0] for name, found in options.items()}
    varied = (name for name in options if name in (*NESTED, "tool_calls", "file_type"))
    return [first, *(first | {name: other} for name in varied for other in options[name][1:])]
