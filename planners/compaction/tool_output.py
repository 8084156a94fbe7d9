"""Tell a person's words from the tool output that agents without function calling send as user messages."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from providers.content import Message

_EDGE_CHARS = 4000
# A fenced command, a closing tag, a ReAct step or a JSON object: a reply that a program can run.
_ACTION_SIGNS = ("```", "</", "Action:", '{"', "{\n")
_OPENER = re.compile(
    r'<[\w:-]{1,40}|\[[^\]\n]{1,200}\] Result|\[\w{1,40}|\{\s{0,9}"\w{1,40}|[A-Za-z][\w ]{1,30}:'
)
_OUTPUT_TAG = r"[\w:-]{0,30}(?:output|result|response|observation|returncode|exit_?code|stdout|stderr)s?"
_MACHINE = re.compile(rf"<{_OUTPUT_TAG}|.*\] result|observation:|(?:tool|execution) \w+:")
_CLOSES_OUTPUT = re.compile(rf"</{_OUTPUT_TAG}>")
_CLOSES_WORDS = re.compile(r"</(?:user_(?:message|query|input|feedback)|feedback|answer)>")
_PERSONAL = re.compile(r"user|human|task|query|question|feedback|answer|message|request|instruction")
_TEMPLATE_USES = 3


def tool_outputs(history: Sequence[Message]) -> frozenset[int]:
    """The indexes of user messages that a program wrote. In doubt a message is the person's."""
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
        if (openers[index] in machine or _CLOSES_OUTPUT.search(text[-_EDGE_CHARS:]))
        and not _carries_words(history[index])
    )


def _carries_words(message: Message) -> bool:
    """Some programs pass on what the person typed inside a result. A tag within quoted output is not that."""
    edges = "".join(_edges(message))
    quoted_to = max((match.end() for match in _CLOSES_OUTPUT.finditer(edges)), default=0)
    return bool(_CLOSES_WORDS.search(edges, quoted_to))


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
