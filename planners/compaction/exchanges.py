"""Where a history can be cut without parting what the provider needs together."""

from collections.abc import Sequence

from providers.content import Message


def opening_end(history: Sequence[Message]) -> int:
    """The end of what always stays: the messages up to the first reply to the user."""
    asked = False
    for index, message in enumerate(history):
        if message.role == "tool":
            return 0  # the agent began without being asked
        if message.role == "assistant" and asked:
            return index
        asked = asked or message.role == "user"
    return len(history)


def exchange_starts(history: Sequence[Message], outputs: frozenset[int]) -> list[int]:
    """Each index at which a kept tail may begin. `outputs` are the user messages that hold tool output."""
    starts = []
    awaited: set[str] = set()  # going backwards, a result claims the nearest call: ids recur
    called = _results_with_calls(history)
    for index in range(len(history) - 1, 0, -1):
        message = history[index]
        for part in reversed(message.parts):
            if part.kind == "call":
                awaited.discard(part.ref)
            elif (index, part.ref) in called:
                awaited.add(part.ref)
        opens_turn = message.role == "assistant" and history[index - 1].role != "assistant"
        if not awaited and (opens_turn or (message.role == "user" and index not in outputs)):
            starts.append(index)
    return starts[::-1]


def _results_with_calls(history: Sequence[Message]) -> set[tuple[int, str]]:
    """A result whose call the client has dropped holds nothing together."""
    calls: set[str] = set()
    results = set()
    for index, message in enumerate(history):
        for part in message.parts:
            if part.kind == "call":
                calls.add(part.ref)
            elif message.role == "tool" and part.ref in calls:
                results.add((index, part.ref))
    return results
