"""Where a history can be cut without parting what the provider needs together."""

from collections.abc import Mapping, Sequence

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


def exchange_starts(
    history: Sequence[Message], outputs: frozenset[int], ties: Mapping[int, int]
) -> list[int]:
    """Each index at which a kept tail may begin.

    `outputs` are the user messages that hold tool output, and `ties` are those of `References`.
    """
    starts = []
    needed = len(history)  # the earliest message that any from here on is tied to
    for index in range(len(history) - 1, 0, -1):
        needed, role = min(needed, ties.get(index, index)), history[index].role
        opens_turn = role == "assistant" and history[index - 1].role != "assistant"
        if needed == index and (opens_turn or (role == "user" and index not in outputs)):
            starts.append(index)
    return starts[::-1]
