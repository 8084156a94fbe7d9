"""What a model chose to do next, and when two such choices agree."""

import re
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from providers.content import Part
from providers.util import rawjson

# In scripts that are written without spaces, each character stands for a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")
_INNER_WORD = re.compile(r"(?<=[\w,] )\w{2,}")  # one that does not open a sentence
_NEGATION = re.compile(r"(?i)\b(?:no|not|never|cannot)\b|n['\u2019]t\b")
_LEAST_SHARED = 0.5


class Action(Struct, frozen=True, omit_defaults=True):
    """An answer without its ids and its reasoning."""

    calls: tuple[tuple[str, str], ...] = ()  # tools and their arguments, sorted
    text: str = ""
    refusal: str = ""  # why the provider did not take the request

    @property
    def is_answer(self) -> bool:
        return bool(self.calls or self.text)

    def __str__(self) -> str:
        if self.refusal:
            return f"Refused: {self.refusal}"
        return "\n".join(f"{name} {arguments}".strip() for name, arguments in self.calls) or self.text


def action_in(parts: Iterable[Part]) -> Action:
    calls, texts = [], []
    for part in parts:
        if part.kind == "call" and not part.hosted:
            calls.append((part.name, _as_json(part.text) or part.text))
        elif part.kind == "other" and part.ref:  # a call of a type that we do not know
            calls.append(("", part.text.replace(part.ref, "")))
        elif part.kind in ("text", "other"):
            texts.append(part.text)
    return Action(tuple(sorted(calls)), "\n".join(texts).strip())


def same_tools(first: Action, second: Action) -> bool:
    """Whether both call the same tools with any arguments, or both answer in words."""
    names = [[name for name, _ in action.calls] for action in (first, second)]
    return first.is_answer and second.is_answer and names[0] == names[1]


def same_action(first: Action, second: Action) -> bool:
    """The words beside a tool call do not count."""
    if not same_tools(first, second):
        return False
    return first.calls == second.calls if first.calls else _same_text(first.text, second.text)


def _same_text(first: str, second: str) -> bool:
    """Equal JSON; or the same figures and names, a negation in both or neither, and half of the words."""
    if values := _as_json(first):
        return values == _as_json(second)
    ours, theirs = (Counter(_WORD.findall(text.casefold())) for text in (first, second))
    if not (ours and theirs):
        return first == second
    facts = _figures_and_names(first) | _figures_and_names(second)
    return (
        facts <= ours.keys() & theirs.keys()
        and bool(_NEGATION.search(first)) == bool(_NEGATION.search(second))
        and 2 * (ours & theirs).total() >= _LEAST_SHARED * (ours.total() + theirs.total())
    )


def _figures_and_names(text: str) -> set[str]:
    figures = (word for word in _WORD.findall(text) if any(map(str.isdigit, word)))
    names = (word for word in _INNER_WORD.findall(text) if word[0].isupper())
    return {word.casefold() for word in (*figures, *names)}


def _as_json(text: str) -> str:
    """One spelling of a JSON object or array; empty for any other text."""
    try:
        value = rawjson.loads(text.encode("utf-8", "surrogatepass"))
    except (ValueError, RecursionError):
        return ""
    return rawjson.dumps(value, sort_keys=True).decode() if isinstance(value, dict | list) else ""
