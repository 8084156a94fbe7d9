"""Whether a late system message reaches the model, and whether two user messages may follow each other.

A model may ignore what did reach it, so the evidence is the provider's count of the prompt's tokens. It is
compared with the count for the same text in a user message.
"""

from collections.abc import AsyncIterator

from providers.content import Role
from providers.prompt import Prompt
from proxy.doctor.findings import Finding
from proxy.doctor.prober import Answer, Prober
from proxy.doctor.prompts import filler

LATE_SYSTEM = "late system"
_WORDS = 50
_CODE = "7391"
_QUESTION = "What is the code? If you were given none, say none."
_KEPT, _DROPPED = 0.7, 0.3  # shares of the text's tokens


async def check_roles(prober: Prober) -> AsyncIterator[Finding]:
    note = f"Ignore these words: {filler(_WORDS)}. The code is {_CODE}."

    def talk(*turns: tuple[Role, str]) -> Prompt:
        return prober.prompts.followed(prober.prompts.fresh("Hello."), *turns)

    reply: tuple[Role, str] = ("assistant", "Hello.")
    question: tuple[Role, str] = ("user", _QUESTION)
    plain = await prober.answered(talk(reply, question))
    longer = await prober.answered(talk(reply, ("user", f"{note} {_QUESTION}")))
    size = longer.tokens - plain.tokens
    prober.counts_tokens = size >= _WORDS * _KEPT and plain.tokens > 0

    def share(answer: Answer) -> float | None:
        return (answer.tokens - plain.tokens) / size if prober.counts_tokens and answer.tokens else None

    if prober.prompts.has_late_system():
        # It ends the prompt when prefixd adds it, and stands before a reply from then on.
        places = [talk(reply, question, ("system", note)), talk(("system", note), reply, question)]
        answers = [await prober.send(prompt) for prompt in places]
        yield _judge_late_system(prober, answers, [share(answer) for answer in answers])
    if not prober.profile.strict_turns:
        answer = await prober.send(talk(reply, ("user", note), question))
        yield _judge_turns(answer, share(answer))


def _judge_late_system(prober: Prober, answers: list[Answer], shares: list[float | None]) -> Finding:
    if refusals := [answer.error for answer in answers if answer.is_refusal]:
        return Finding(LATE_SYSTEM, "ok", f"refused ({refusals[0]})", {"late_system": False})
    if errors := [answer.error for answer in answers if answer.error]:
        return Finding(LATE_SYSTEM, "cannot tell", errors[0])
    echoes = [_CODE in answer.reply.text for answer in answers]
    unechoed = [share for share, echo in zip(shares, echoes, strict=True) if not echo]
    if any(share is not None and share < _DROPPED for share in unechoed):
        text = "dropped without an error: the prompt's token count does not grow by it"
        return Finding(LATE_SYSTEM, "ok", text, {"late_system": False})
    if all(share is not None and share >= _KEPT for share in unechoed):
        prober.reads_late_system = True
        evidence = "the prompt's token count grows by it" if unechoed else "the model repeats its code"
        return Finding(LATE_SYSTEM, "ok", f"it reaches the model: {evidence}")
    text = "accepted, but no token count shows whether it arrives, and a model may ignore one that does"
    return Finding(LATE_SYSTEM, "cannot tell", text)


def _judge_turns(answer: Answer, share: float | None) -> Finding:
    check = "user after user"
    if answer.is_refusal:
        return Finding(check, "ok", f"refused ({answer.error})", {"strict_turns": True})
    if answer.error:
        return Finding(check, "cannot tell", answer.error)
    if share is not None and share < _DROPPED and _CODE not in answer.reply.text:
        return Finding(check, "ok", "one of the two is dropped without an error", {"strict_turns": True})
    return Finding(check, "ok", "accepted")
