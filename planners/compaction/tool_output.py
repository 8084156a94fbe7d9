"""Tell a person's words from the tool output that agents without function calling send as user messages."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from providers.content import Message, Part

_EDGE_CHARS = 4000
# A fenced command, a closing tag, a ReAct step or a JSON object: a reply that a program can run.
_ACTION_SIGNS = ("```", "</", "Action:", '{"', "{\n")
_OPENER = re.compile(
    r'<[\w:-]{1,40}|\[[^\]\n]{1,200}\] Result|\[\w{1,40}|\{\s{0,9}"\w{1,40}|[A-Za-z][\w ]{1,30}:'
)
_OUTPUT_TAG = r"[\w:-]{0,30}(?:output|result|response|observation|returncode|exit_?code|stdout|stderr)s?"
_MACHINE = re.compile(rf"<{_OUTPUT_TAG}|.*\] result|observation:|(?:tool|execution) \w+:")
_CLOSES_OUTPUT = re.compile(rf"</{_OUTPUT_TAG}>")
_PERSONAL = re.compile(r"user|human|task|query|question|feedback|answer|message|request|instruction")
_TEMPLATE_USES = 3
# Tags in which agents and chat templates put output among the user's own text.
_WRAPPERS = (
    r"tool_(?:response|result|output)s?|function_(?:results?|response)|(?:bash|local-command)-std(?:out|err)"
    r"|task-notification|subagent_notification|user_shell_command|environment_details"
)
_OPENS_WRAPPER = re.compile(
    rf"\s{{0,9}}<(?:(?:{_WRAPPERS})[ >]|system-reminder>\s(?:Result of calling|Called) the)"
)
_CLOSES_WRAPPER = re.compile(rf"</(?:{_WRAPPERS}|system-reminder)>\s*$")


def tool_outputs(history: Sequence[Message]) -> frozenset[int]:
    """The indexes of user messages that a program wrote. In doubt a message is the person's.

    One may still pass on what the person typed: see `find_answers`.
    """
    if any(message.role == "tool" for message in history):
        return frozenset()
    texts = {
        index: next((part.text for part in history[index].parts if part.kind == "text"), "")
        for index in range(1, len(history))
        if history[index].role == "user" and _is_action(history[index - 1])
    }
    openers = {index: _opener(text) for index, text in texts.items()}
    uses = Counter(filter(None, openers.values()))
    templated = max(_TEMPLATE_USES, len(texts) / 2)
    machine = {opener for opener, count in uses.items() if _is_machine(opener, count >= templated)}
    if not machine:
        return frozenset()
    # Such a program also has notices, of a time-out say, that open in prose and then quote the output.
    return frozenset(
        index
        for index, text in texts.items()
        if openers[index] in machine or _CLOSES_OUTPUT.search(text[-_EDGE_CHARS:])
    )


def is_spoken(part: Part) -> bool:
    """Whether a part is its message's own words, and not output that was wrapped and put among them."""
    text = part.text
    return part.kind == "text" and not (_OPENS_WRAPPER.match(text) and _CLOSES_WRAPPER.search(text[-100:]))


def _is_machine(opener: str, recurs: bool) -> bool:
    """A bare label that recurs may be a speaker's name, so only markup counts by recurring."""
    markup = not opener[0].isalpha()
    return bool(_MACHINE.fullmatch(opener)) or (recurs and markup and not _PERSONAL.search(opener))


def _is_action(message: Message) -> bool:
    return message.role == "assistant" and any(
        sign in text for text in _edges(message) for sign in _ACTION_SIGNS
    )


def _edges(message: Message) -> Iterator[str]:
    for part in message.parts:
        text = part.text
        yield text if len(text) <= 2 * _EDGE_CHARS else text[:_EDGE_CHARS] + text[-_EDGE_CHARS:]


def _opener(text: str) -> str:
    match = _OPENER.match(text[:300].lstrip())
    return match[0].lower() if match else ""
