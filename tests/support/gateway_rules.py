"""What other vendors' models refuse when they are reached through Chat Completions."""

from tests.support.anthropic_rules import check_thinking
from tests.support.gemini import UNSIGNED
from tests.support.refusal import refuse_if


def signer(request):
    """Gemini's signatures hold only on the back end that made them."""
    return f"signed-at-{request.headers.get('host')}"


def check_signatures(request):
    check_thinking(request)
    if not request.model.signs_calls:
        return
    for message in reversed(request.body["messages"]):
        if message["role"] == "user":  # earlier turns are not checked
            return
        for call in (message.get("tool_calls") or [])[:1]:
            signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
            refuse_if(not signature, "Function call is missing a thought_signature in functionCall parts.")
            refuse_if(signature not in (signer(request), UNSIGNED), "Corrupted thought signature.")
