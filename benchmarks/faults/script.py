"""What is said in a conversation. Every message opens with a mark that names its conversation and place."""

import random
import re
from dataclasses import dataclass
from functools import cached_property

from tests.support import Reply, filler

TURNS = 40  # in one conversation
TENANTS = 8
HEADER = "x-faults-turn"  # tells the provider whose prompt it should be looking at
MARK = re.compile(r"<<c(\d+)\.\w+>>")
RULES = filler("Be brief.", 1200)
GREETING, WELCOME = "Hi", "Hello!"  # every conversation opens alike


@dataclass(frozen=True)
class Turn:
    conversation: int
    number: int

    @classmethod
    def parse(cls, header: str) -> "Turn":
        return cls(*map(int, header.split(".")))

    def __str__(self) -> str:
        return f"{self.conversation}.{self.number}"

    @property
    def tenant(self) -> str:
        return f"tenant-{self.conversation % TENANTS}"

    @property
    def credential(self) -> str:
        return f"sk-{self.tenant}"

    @property
    def instructions(self) -> str:
        return f"{RULES}\nThe customer is {self._mark('system')}."

    @property
    def answers_a_call(self) -> bool:
        return self.number % 4 > 1

    @cached_property
    def question(self) -> str:
        if not self.number:
            return GREETING
        return self._text("q", 900 if self.answers_a_call else 60)

    @cached_property
    def reply(self) -> Reply:
        if not self.number:
            return Reply(WELCOME)
        calls = Turn(self.conversation, self.number + 1).answers_a_call
        return Reply(self._text("a", 60), [("read", {"path": f"src/{self.number}.py"})] if calls else [])

    def _mark(self, place: str) -> str:
        return f"<<c{self.conversation}.{place}>>"

    def _text(self, side: str, most_tokens: int) -> str:
        return filler(
            self._mark(f"{side}{self.number}"), random.Random(f"{self}{side}").randint(20, most_tokens)
        )


def strangers(text: str, turn: Turn) -> set[str]:
    """The marks of other conversations."""
    return {found[0] for found in MARK.finditer(text) if int(found[1]) != turn.conversation}
