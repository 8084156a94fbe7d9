"""The words by which memories are indexed, found and compared. Both stores index exactly these."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from planners.memory.model import Fact

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, kana, Han and Hangul
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0dff])"  # `\w` leaves out the vowel signs of Indic scripts
_WORD = re.compile(rf"([{_UNSPACED}]+)|({_LETTER}{{2,40}})")
_ACCENTS = re.compile("[\u0300-\u036f]")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ies|ied|ing|ed|es|(?<![su])s|e|y)$")
_DOUBLED = re.compile(r"([a-z])\1$")
_FILLER = re.compile(
    "about|after|again|all|also|am|an|and|any|are|as|at|be|been|before|but|by|can|could|did|do|does|don|for|"
    "from|get|had|has|have|he|hello|her|here|hi|him|his|how|if|in|into|is|it|its|just|let|ll|me|more|my|no|"
    "not|now|of|ok|okay|on|only|or|our|out|please|re|she|should|so|some|than|thank|thanks|that|the|their|"
    "them|then|there|these|they|this|those|to|up|us|use|used|uses|ve|very|was|we|were|what|when|where|which|"
    "who|why|will|with|would|yes|you|your"
)


def terms(text: str) -> list[str]:
    """Distinct terms in order of appearance, without case, accents, English endings or filler words."""
    plain = text if text.isascii() else _without_accents(text)
    return list(dict.fromkeys(filter(None, _words(plain))))


def heading_terms(fact: Fact) -> list[str]:
    return terms(" ".join((fact.title, *fact.tags)))


def _without_accents(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))


def _words(text: str) -> Iterator[str]:
    for run, word in dict.fromkeys(_WORD.findall(text)):
        if run:
            yield from (run[at : at + 2] for at in range(max(1, len(run) - 1)))
            continue
        yield _stem(word)
        if not word.islower() and len(pieces := _HUMP.split(word)) > 1:
            yield from map(_stem, pieces)


@lru_cache(maxsize=16_384)
def _stem(word: str) -> str:
    word = word.casefold()
    if _FILLER.fullmatch(word):
        return ""
    return _DOUBLED.sub(r"\1", _ENDING.sub("", _ENDING.sub("", word))) if word.isalpha() else word
