"""Find a person's words in tool results: answers to an agent's questions, and reasons for refusing a call.

Any file or web page can imitate their wording. So a result is taken for a person's only by the tool that was
called, or by an agent's own phrase at its very start or end.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from providers.content import Message, Part

_PERSON = r"(?:the_)?(?:user|human|person|operator|customer)"
_REPLY = r"(?:input|approval|confirmation|clarification|answer|choice|decision|help|assistance)s?"
# Matched against the name in snake case. An MCP server's name may precede those of the first group.
_ASKING_TOOL = re.compile(
    rf"""(?:\w+_)?(?:
        (?:ask|consult|prompt|confirm_with|check_with|wait_for)_{_PERSON}(?:_\w+)?
      | (?:get|request|await|collect|need)_{_PERSON}_{_REPLY}
      | request_{_PERSON}_(?:feedback|response|review)
      | (?:ask|request)_(?:for_)?(?:clarification|confirmation)
      | ask_(?:follow_?up|clarifying|multiple_choice)_questions?
      | (?:human|interactive)_(?:{_REPLY}|feedback|in_the_loop)
      | ask_questions
    )(?:_tool)?
    | ask | ask_question | questions? | questionnaire | clarify | human | user_input | ask_for_approval
    | attempt_completion | plan_mode_respon(?:d|se) | exit_plan_mode""",
    re.VERBOSE,
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+")
_READING_TOOL = re.compile(r"read|fetch|search|list|browser|mcp|command")

# Claude Code, opencode and Cline, when a person refuses or approves a call and says why.
_REASON_FOLLOWS = re.compile(
    r"\s{0,9}(?:<error>|Error: )?(?:"
    r"(?:The user doesn't want to proceed|Permission for this tool use was denied).{0,300}?the user said:"
    r"|The user rejected permission to use this specific tool call with the following feedback:"
    r"|The user (?:\w+ this operation and )?provided the following (?:feedback|context):)\s{0,9}"
)
# Roo Code says the same in JSON, which other tools return for other reasons.
_VERDICT = re.compile(r'\{"status": ?"(?:denied|approved|guidance)",[^{}]{0,200}?"feedback": ?(?=")')
_VERDICT_TOOL = re.compile(r"execute_command|write_to_file|apply_diff|(?:read|edit)_file|use_mcp_tool")
# What a person types while a call runs.
_INTERJECTION = re.compile(
    r"<system-reminder>\nThe user sent (?:a new|the following) message[^\n]{0,60}:\n"
    r"|The user provided the following feedback:\n<feedback>"
)
_TAGS = ("user_message", "user_query", "user_input", "user_feedback", "feedback", "answer")
_RESULT_OF = re.compile(r"\s{0,9}\[(\w{1,60})[^\n]{0,400}?\] Result:\s{0,9}")
_STATE = "<environment_details>"
_ENDING_CHARS, _QUESTION_CHARS, _REFUSED_CHARS = 20_000, 2000, 400


class Answer(Struct, frozen=True, gc=False):
    index: int  # of its message
    question: Part | None  # the call or the reply that it answers; None after the first answer to it
    words: str


def find_answers(history: Sequence[Message], outputs: frozenset[int]) -> Iterator[Answer]:
    """`outputs` are the user messages that hold tool output."""
    calls: dict[str, Part] = {}
    answered: set[int] = set()
    for index, message in enumerate(history):
        if index in outputs and (words := _in_transcript(message)):
            reply = "\n".join(part.text for part in history[index - 1].parts if part.kind == "text")
            yield Answer(index, Part("text", reply[-_QUESTION_CHARS:]), words)
        for part in message.parts:
            if part.kind == "call":
                calls[part.ref] = part
            elif words := persons_words(part, call := calls.get(part.ref)):
                yield Answer(index, None if id(call) in answered else call and _question(call), words)
                answered.add(id(call))


def persons_words(result: Part, call: Part | None) -> str:
    """Empty if the result is only a tool's output."""
    if result.from_user:
        return result.text
    if result.kind != "result" or not result.text or (result.hosted and not (call and _asks(call.name))):
        return ""
    return _words(result.text, call.name if call else "", result.failed)


def _question(call: Part) -> Part:
    """Of a call that was refused, such as one to write a whole file, the start says enough."""
    return call if _asks(call.name) else replace(call, text=call.text[:_REFUSED_CHARS])


def _in_transcript(message: Message) -> str:
    """Without function calling, a result names its tool in a heading."""
    text = _without_state("\n".join(part.text for part in message.parts if part.kind == "text"))
    heading = _RESULT_OF.match(text)
    tool, text = (heading[1], text[heading.end() :]) if heading else ("", text)
    if words := _words(text, tool, failed=False):
        return words
    is_outside_output = not _READING_TOOL.search(tool) if tool else text.lstrip().startswith("<")
    return _closing_words(text) if is_outside_output else ""


def _words(text: str, tool: str, failed: bool) -> str:
    if reason := _REASON_FOLLOWS.match(text):
        rest = _without_state(text[reason.end() :])
        return _tagged(rest) or rest
    if _asks(tool) and not failed:
        text = _without_state(text)
        return _closing_words(text) or text
    if (verdict := _VERDICT.match(text)) and _VERDICT_TOOL.fullmatch(tool):
        with suppress(ValueError):
            return str(json.JSONDecoder().raw_decode(text, verdict.end())[0])
    ending = text[-_ENDING_CHARS:].rstrip()
    if ending.endswith(("</system-reminder>", "</feedback>")) and (found := _INTERJECTION.search(ending)):
        return ending[found.end() :].rpartition("</")[0].strip()
    return ""


def _asks(tool: str) -> bool:
    return _is_asking_tool(tool[-100:])


@lru_cache(1024)
def _is_asking_tool(name: str) -> bool:
    return bool(_ASKING_TOOL.fullmatch(_WORD_BREAK.sub("_", name.removeprefix("functions.")).lower()))


def _tagged(text: str) -> str:
    """What stands in the tag with which the text begins."""
    tag = next((tag for tag in _TAGS if text.startswith(f"<{tag}>")), None)
    return text[len(tag) + 2 :].partition(f"</{tag}>")[0].strip() if tag else ""


def _closing_words(text: str) -> str:
    """What stands in the tag with which the text ends."""
    tag = next((tag for tag in _TAGS if text.endswith(f"</{tag}>")), None)
    return text[: -len(tag) - 3].partition(f"<{tag}>")[2].strip() if tag else ""


def _without_state(text: str) -> str:
    text = text.strip()
    return text.rpartition(_STATE)[0].rstrip() if text.endswith("</environment_details>") else text
