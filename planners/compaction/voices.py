"""Tell a person's words from the tool output that agents without function calling send as user messages."""

import re
from collections import Counter
from collections.abc import Sequence

from providers.content import Message

_EDGE_CHARS = 4000
# A fenced command, a closing tag, a ReAct step or a JSON object: a reply that a program can run.
_ACTION = re.compile(r"```|</[\w:-]{1,40}>|^Action:|\A\s{0,9}\{", re.MULTILINE)
_OPENER = re.compile(
    r'<[\w:-]{1,40}|\[[^\]\n]{1,200}\] Result|\[\w{1,40}|\{\s{0,9}"\w{1,40}|[A-Za-z][\w ]{1,30}:'
)
_MACHINE = re.compile(
    r"<.*(output|result|response|observation|code|stdout|stderr)$|.*\] result$|(observation|(tool|execution) \w+):$"
)
_PERSONAL = re.compile(r"user|human|task|query|question|feedback|answer|message|request|instruction")
_TEMPLATE_USES = 3


def tool_outputs(history: Sequence[Message]) -> frozenset[int]:
    """The indexes of user messages that a program wrote. In doubt a message is the person's."""
    if any(message.role == "tool" for message in history):
        return frozenset()
    openers = {
        index: _opener(history[index])
        for index in range(1, len(history))
        if history[index].role == "user" and _is_action(history[index - 1])
    }
    uses = Counter(openers.values())
    templated = max(_TEMPLATE_USES, len(openers) / 2)
    machine = {
        opener
        for opener, count in uses.items()
        if opener and (_MACHINE.match(opener) or (count >= templated and not _PERSONAL.search(opener)))
        if not opener.startswith("<user")
    }
    return frozenset(index for index, opener in openers.items() if opener in machine)


def _is_action(message: Message) -> bool:
    return message.role == "assistant" and any(
        _ACTION.search(part.text[:_EDGE_CHARS]) or _ACTION.search(part.text[-_EDGE_CHARS:])
        for part in message.parts
        if part.kind == "text"
    )


def _opener(message: Message) -> str:
    text = next((part.text for part in message.parts if part.kind == "text"), "")
    match = _OPENER.match(text[:300].lstrip())
    return match[0].lower() if match else ""
