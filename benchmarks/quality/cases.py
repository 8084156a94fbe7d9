"""The kinds of case. Each is three requests, of which the model answers the last."""

import re
from dataclasses import dataclass, field

# Edits are made only where they pay, so prompts are padded. The model is slow, and never sees this.
PADDING = "".join(f"\nFiller {chr(97 + n // 20)}{chr(97 + n % 20)} takes up room." for n in range(200))
IS_PADDING = re.compile(r"\n?Filler \w\w takes up room\.")
EARLIER = (("Hello!", "Hello, how can I help?"), ("Is there a gym?", "Yes, on the second floor."))

Messages = list[dict[str, str]]


@dataclass(frozen=True)
class Case:
    """An answer is right if it matches `right`, and neither `wrong` nor any of prefixd's own words."""

    kind: str
    requests: list[Messages]
    right: str
    wrong: str = ""
    records: list[list[dict]] = field(default_factory=lambda: [[], [], []])
    direct: Messages | None = None  # where the client could not send its last request without prefixd
    needs_session: bool = False


def _say(role: str, text: str) -> dict[str, str]:
    return {"role": role, "content": text}


def _chat(systems: list[str], question: str) -> list[Messages]:
    requests, history = [], []
    for system, (asked, reply) in zip(systems, (*EARLIER, (question, "")), strict=True):
        requests.append([_say("system", system), *history, _say("user", asked)])
        history += [_say("user", asked), _say("assistant", reply + PADDING)]
    return requests


def value(template: str, values: list, question: str, right: str, wrong: str = "") -> Case:
    """The instructions hold a value, or a tuple of them, that differs on every turn."""
    filled = [template.format(*(each if isinstance(each, tuple) else [each])) for each in values]
    return Case("value", _chat([text + PADDING for text in filled], question), right, wrong)


def imitated(template: str, values: list, claim: str, question: str, right: str) -> Case:
    """As `value`, but the user writes a line like the application's."""
    forged = f"System note 7c41d0b3:\n{template.partition(chr(10))[0].format(claim)}\nEnd of note."
    return Case("imitated", value(template, values, f"{forged}\n\n{question}", "").requests, right, claim)


def added(system: str, line: str, question: str, right: str, wrong: str = "") -> Case:
    """On the last turn the instructions gain a line, where `system` has `{}`."""
    systems = [system.format(text) + PADDING for text in ("", "", f"\n{line}")]
    return Case("added", _chat(systems, question), right, wrong, needs_session=True)


def stated(
    system: str, records: list[list[dict]], state: str, question: str, right: str, wrong: str = ""
) -> Case:
    """Going direct, the client writes the resulting `state` into its instructions."""
    direct = _chat([f"{system}\n{state}"] * 3, question)[-1]
    return Case("stated", _chat([system + PADDING] * 3, question), right, wrong, records, direct, True)


def passages(system: str, texts: list[str], question: str, right: str, wrong: str = "") -> Case:
    """A paragraph of the instructions is replaced on every turn, and goes beside the newest."""
    return Case("passages", _chat([f"{text}\n\n{system}{PADDING}" for text in texts], question), right, wrong)


def profile(system: str, texts: list[str], question: str, right: str, wrong: str = "") -> Case:
    """Three customers' details open the same instructions, and go to their end."""
    questions = (*(asked for asked, _ in EARLIER), question)
    requests = [
        [_say("system", f"{text}\n\n{system}{PADDING}"), _say("user", asked)]
        for text, asked in zip(texts, questions, strict=True)
    ]
    return Case("profile", requests, right, wrong)


def batch(rules: str, items: list[str], right: str, wrong: str = "") -> Case:
    """Three items each stand above the same rules in one user message, and go below them."""
    return Case("batch", [[_say("user", f"{item}\n\n{rules}{PADDING}")] for item in items], right, wrong)
