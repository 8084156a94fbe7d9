"""The rig of the end-to-end tests. Its fixtures are in conftest.py at the root."""

from tests.support.clock import Clock
from tests.support.conversation import Conversation, events_of, filler, tool
from tests.support.prompt import assert_extends
from tests.support.provider import FakeProvider
from tests.support.replies import Gate, Raw, Reply
from tests.support.running import ProxyProcess, RunningProxy, eventually

__all__ = [
    "Clock",
    "Conversation",
    "FakeProvider",
    "Gate",
    "ProxyProcess",
    "Raw",
    "Reply",
    "RunningProxy",
    "assert_extends",
    "events_of",
    "eventually",
    "filler",
    "tool",
]
