"""Thought signatures, which any part of a reply may carry."""

from base64 import b64encode

from providers.dialects.gemini.spelling import member
from providers.util.loose_json import as_text

PLACEHOLDER = "skip_thought_signature_validator"  # for a call that has none

_STANDARD_ALPHABET = str.maketrans("-_", "+/", "=")
_PLACEHOLDERS = {
    spelt.translate(_STANDARD_ALPHABET)
    for words in (PLACEHOLDER, "context_engineering_is_the_way_to_go")
    for spelt in (words, b64encode(words.encode()).decode())
}


def signature_of(part: object) -> str:
    """In one spelling, since the Python SDK sends it back in the other base64 alphabet."""
    signature = as_text(member(part, "thoughtSignature")).translate(_STANDARD_ALPHABET)
    return "" if signature in _PLACEHOLDERS else signature
