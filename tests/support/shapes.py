"""Request bodies of any size, each in a shape that is costly for some part of a proxy."""

import json
from collections.abc import Callable

MODELS = {"chat": "gpt-5.6", "responses": "gpt-5.6", "messages": "claude-sonnet-4-6"}
# Just inside prefixd's limits on what it plans, so that these shapes reach every later step.
VALUES, PARTS, ITEMS, MESSAGES, WIDE_BYTES, PIECE_BYTES = (
    260_000,
    19_000,
    9990,
    99_990,
    25_000_000,
    50_000_000,
)
LINES = 49_990


def request(dialect, *items, fields=""):
    key = "input" if dialect == "responses" else "messages"
    return f'{{{fields}"model":"{MODELS[dialect]}","max_tokens":100,"{key}":[{",".join(items)}]}}'


def said(role, content):
    return f'{{"role":"{role}","content":{content}}}'


HI, OK = said("user", '"Hi"'), said("assistant", '"Yes"')


def text(unit, size):
    return f'"{unit * (size // len(unit.encode()))}"'


def array(unit, size):
    return f"[{f'{unit},' * (size // (len(unit) + 1))}{unit}]"


def keys(size):
    return ",".join(f'"{number:x}":0' for number in range(size // 11))


def block(dialect, content):
    return f'{{"type":"{"input_text" if dialect == "responses" else "text"}","text":{content}}}'


def calls(dialect, arguments, count=1, prefix="call"):
    """Tool calls with these arguments, and their results."""
    ids = [f'"{prefix}_{number}"' for number in range(count)]
    if dialect == "messages":
        uses = (f'{{"type":"tool_use","id":{id},"name":"load","input":{arguments}}}' for id in ids)
        results = (f'{{"type":"tool_result","tool_use_id":{id},"content":"ok"}}' for id in ids)
        return [said("assistant", f"[{','.join(uses)}]"), said("user", f"[{','.join(results)}]")]
    function = f'"name":"load","arguments":{json.dumps(arguments, ensure_ascii=False)}'
    if dialect == "chat":
        uses = (f'{{"id":{id},"type":"function","function":{{{function}}}}}' for id in ids)
        results = (f'{{"role":"tool","tool_call_id":{id},"content":"ok"}}' for id in ids)
        return [f'{{"role":"assistant","tool_calls":[{",".join(uses)}]}}', *results]
    return [f'{{"type":"function_call","call_id":{id},{function}}}' for id in ids] + [
        f'{{"type":"function_call_output","call_id":{id},"output":"ok"}}' for id in ids
    ]


def tools(dialect, schema, count=1):
    name = "input_schema" if dialect == "messages" else "parameters"
    specs = (f'"name":"tool_{number}","{name}":{schema}' for number in range(count))
    wrapping = {"chat": '{"type":"function","function":{%s}}', "responses": '{"type":"function",%s}'}
    return f'"tools":[{",".join(wrapping.get(dialect, "{%s}") % spec for spec in specs)}],'


def instructed(dialect, content, *items):
    if dialect == "chat":
        return request(dialect, said("system", content), *items)
    return request(
        dialect, *items, fields=f'"{"system" if dialect == "messages" else "instructions"}":{content},'
    )


def filled(dialect, size, most, exchange):
    """A history of `size` bytes, in exchanges that are each given at most `most` of them."""
    count = -(-size // most)
    return request(
        dialect, HI, *(item for number in range(count) for item in exchange(size // count, number))
    )


def talk(content):
    return lambda size, number: [OK, said("user", content(size, number))]


def prose(unit, ending=""):
    return talk(lambda size, number: f'"{number}{text(unit, size - 100)[1:-1]}{ending}"')


def _records(size):
    body = text("word ", min(size // 250, 99_000))
    return ",".join(f'{{"key":"k{number}","body":{body}}}' for number in range(250))


def _paragraphs(size):
    return json.dumps("\n\n".join(f"p{number}" for number in range(min(LINES // 2, size // 10))))


def _images(dialect, count):
    image = {
        "chat": '{"type":"image_url","image_url":{"url":"https://example.test/a.png"}}',
        "responses": '{"type":"input_image","image_url":"https://example.test/a.png"}',
        "messages": '{"type":"image","source":{"type":"url","url":"https://example.test/a.png"}}',
    }[dialect]
    return f"[{','.join([image] * count)}]"


Shape = Callable[[str, int], str]

TOO_COMPLEX: dict[str, Shape] = {
    "rows in a call": lambda d, size: request(d, HI, *calls(d, f'{{"rows":{array("[1,2]", size)}}}')),
    "keys in a call": lambda d, size: request(d, HI, *calls(d, f"{{{keys(size * 9 // 11)}}}")),
    "rows in a schema": lambda d, size: request(d, HI, fields=tools(d, f'{{"enum":{array("{}", size)}}}')),
    "rows in an unknown field": lambda d, size: request(d, HI, fields=f'"extra":{array("0", size)},'),
    "rows in an id": lambda d, size: request(d, HI, fields=f'"thread":{array("[]", size)},'),
    "rows and a lone surrogate": lambda d, size: request(d, HI, fields=f'"extra":{array(LONE, size)},'),
    "blocks": lambda d, size: request(d, said("user", array(block(d, '"a"'), size))),
    "tools": lambda d, size: request(d, HI, fields=tools(d, "{}", size // 75)),
}
LONE = '"\\ud800"'
PLANNED: dict[str, Shape] = {
    "text": lambda d, size: filled(d, size, PIECE_BYTES, prose("word, ")),
    "lines": lambda d, size: filled(d, size, PIECE_BYTES, prose("\\n")),
    "escaped quotes": lambda d, size: filled(d, size, PIECE_BYTES, prose('\\"')),
    "text and an emoji": lambda d, size: filled(d, size, WIDE_BYTES, prose("word ", "😀")),
    "lone surrogates": lambda d, size: filled(d, size, WIDE_BYTES, prose("\\ud800", "😀")),
    "calls with an emoji and a lone surrogate": lambda d, size: filled(
        d, size, WIDE_BYTES, lambda size, n: calls(d, f'{{"a":"{"a" * size}😀\\ud800"}}', prefix=f"c{n}")
    ),
    "calls of many values": lambda d, size: request(
        d,
        HI,
        *(
            item
            for n in range(min(7, size // (3 * VALUES)))
            for item in calls(d, f'{{"a":{array("0", 2 * VALUES)}}}', prefix=f"c{n}")
        ),
    ),
    "many calls": lambda d, size: request(d, HI, *calls(d, "{}", min(PARTS, size // 200))),
    "many images": lambda d, size: filled(
        d, min(size, 13 * PARTS * 80), PARTS * 80, talk(lambda size, _: _images(d, size // 80))
    ),
    "many messages": lambda d, size: request(
        d, *(said(("user", "assistant")[n % 2], f'"{n}"') for n in range(min(MESSAGES, size // 40) | 1))
    ),
    "many tools": lambda d, size: request(
        d,
        HI,
        fields=tools(d, f'{{"title":{text("a ", min(size, PIECE_BYTES) // ITEMS - 90)}}}', ITEMS),
    ),
    "lines of instructions": lambda d, size: instructed(d, text("\\n", min(size, 1_000_000)), HI),
    "paragraphs of instructions": lambda d, size: instructed(d, _paragraphs(size), HI),
    "paragraphs of input": lambda d, size: request(d, said("user", _paragraphs(size))),
    "ids in instructions": lambda d, size: instructed(d, text("deadbeef ", min(size, 1_000_000)), HI),
    "records": lambda d, size: request(d, HI, fields=f'"prefixd":{{"records":[{_records(size)}]}},'),
    "white space": lambda d, size: request(d, HI, fields=" " * size),
}
REFUSED: dict[str, Shape] = {
    "messages": lambda d, size: request(d, array(HI, size)[1:-1]),
    "fields": lambda d, size: request(d, HI, fields=f"{keys(size)},"),
    "a long name": lambda d, size: request(d, HI, fields=f"{text('a', size)}:0,"),
    "nesting": lambda d, size: request(d, HI, fields=f'"extra":{"[" * (size // 2)}{"]" * (size // 2)},'),
    "rows in records": lambda d, size: request(
        d, HI, fields=f'"prefixd":{{"records":[{{"key":"k","body":{{"a":{array("[]", size)}}}}}]}},'
    ),
}
