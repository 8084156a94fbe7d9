"""Ask a real model the same questions from the client's prompt and from prefixd's, and count right answers.

prefixd plans each case against the fake provider, and only the last prompt goes to the model.
"""

import argparse
import json
import re
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path

import httpx2

from benchmarks.quality import held_out, tuning, varied
from benchmarks.quality.cases import EARLIER, IS_PADDING, PADDING, Case, Messages
from tests.support import FakeProvider, ProxyProcess, Reply
from tests.support.vocabulary import clean_environment

SETS = {"held-out": held_out.CASES, "varied": varied.CASES, "tuning": tuning.CASES}
COLUMNS = ("cases", "edited", "direct", "proxied")
DELIMITER = re.compile(r"(?:System note |<r-)([0-9a-f]{8})")
ECHO = re.compile(r"[{}<>\[\]]|#\d|system note|end of note|given below|\b(?=\d*[a-f])[0-9a-f]{8}\b", re.I)


def planned(case: Case, name: str, proxy_url: str, provider: FakeProvider, session: bool) -> Messages:
    """Each case is a tenant of its own, so that none learns from another."""
    headers = {"authorization": f"Bearer {name}"}
    headers |= {"x-prefixd-session": name} if session or case.needs_session else {}
    replies = [reply + PADDING for _, reply in EARLIER]
    for messages, records, reply in zip(case.requests, case.records, [*replies, "Done."], strict=True):
        provider.then(Reply(reply))
        body = {"model": "local", "messages": messages} | (
            {"prefixd": {"records": records}} if records else {}
        )
        url = f"{proxy_url}/v1/chat/completions"
        httpx2.post(url, json=body, headers=headers, timeout=120, trust_env=False).raise_for_status()
    return provider.last.body["messages"]


def as_asked(messages: Messages) -> Messages:
    """Without padding, and with a delimiter that is the same on every run."""
    bare = [message | {"content": IS_PADDING.sub("", message["content"])} for message in messages]
    text = json.dumps(bare)
    if found := DELIMITER.search(text):
        text = text.replace(
            found[1], sha256(bare[0]["content"].replace(found[1], "").encode()).hexdigest()[:8]
        )
    return json.loads(text)


def words_of(messages: Messages) -> list[list[str]]:
    """What the model reads. An edit that only moves padding does not change it."""
    return [message["content"].split() for message in as_asked(messages)]


def is_right(case: Case, messages: Messages, options: argparse.Namespace) -> bool:
    body = {"model": options.model, "messages": as_asked(messages), "temperature": 0, "max_tokens": 24}
    response = httpx2.post(f"{options.url}/v1/chat/completions", json=body, timeout=3600, trust_env=False)
    answer = response.raise_for_status().json()["choices"][0]["message"]["content"]
    is_spoilt = ECHO.search(answer) or (case.wrong and re.search(case.wrong, answer, re.I))
    right = bool(re.search(case.right, answer, re.I)) and not is_spoilt
    if options.verbose and not right:
        print(f"Wanted {case.right!r}, got {answer!r} after {body['messages'][-1]['content']!r}", flush=True)
    return right


def measure(cases: list[Case], options: argparse.Namespace) -> dict[str, Counter]:
    with ExitStack() as stack:
        folder, provider = Path(stack.enter_context(tempfile.TemporaryDirectory())), FakeProvider()
        stack.callback(provider.stop)
        settings = {
            "upstream": provider.url,
            "upstream_kind": "vllm",
            "store": f"sqlite:///{folder}/state.db",
        }
        settings |= {"wording": options.wording, "rearrange": True, "store_timeout": 60}
        settings["profiles"] = [{"kind": "vllm", "late_system": options.late_system}]
        proxy = ProxyProcess(settings, folder, environment=clean_environment(folder))
        stack.callback(proxy.stop)
        sent = [
            planned(case, f"case-{n}", proxy.url, provider, options.session) for n, case in enumerate(cases)
        ]
    tallies: dict[str, Counter] = defaultdict(Counter)
    for case, messages in zip(cases, sent, strict=True):
        tallies[case.kind].update(cases=1, edited=words_of(messages) != words_of(case.requests[-1]))
    # One column after the other, so that neighbouring prompts share a prefix in the model's cache.
    for column, prompts in (("proxied", sent), ("direct", [c.direct or c.requests[-1] for c in cases])):
        for case, messages in zip(cases, prompts, strict=True):
            tallies[case.kind][column] += is_right(case, messages, options)
    return tallies


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("url", help="a Chat Completions server that needs no key, such as Ollama")
    parser.add_argument("model")
    parser.add_argument("--set", choices=SETS, default="held-out")
    parser.add_argument("--only", nargs="+", choices=sorted({case.kind for case in held_out.CASES}))
    parser.add_argument("--wording", type=int, choices=(1, 2), default=2)
    parser.add_argument("--late-system", action="store_true", help="send records as system messages")
    parser.add_argument("--session", action="store_true", help="prove each conversation, so old values stay")
    parser.add_argument("--verbose", action="store_true", help="print each wrong answer")
    options = parser.parse_args()
    options.url = options.url.rstrip("/").removesuffix("/v1")
    cases = [case for case in SETS[options.set] if not options.only or case.kind in options.only]
    try:
        tallies = measure(cases, options)
    except httpx2.HTTPError as error:
        raise SystemExit(f"A request failed: {error}") from None
    print(f"| kind | {' | '.join(COLUMNS)} |\n{'|---' * 5}|")
    for kind, tally in (*tallies.items(), ("all", sum(tallies.values(), Counter()))):
        print(f"| {kind} | {' | '.join(str(int(tally[column])) for column in COLUMNS)} |")


if __name__ == "__main__":
    main()
