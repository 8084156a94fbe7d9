"""What a provider answered, in no dialect's words."""

from typing import Literal

from msgspec import Struct

from providers.replies.usage import Pass, Usage

FailureKind = Literal[
    "overflow",  # more tokens than the window holds
    "too_large",  # more bytes than the provider or a proxy before it takes
    "stale_reasoning",  # signed reasoning no longer matches what precedes it
    "late_system",  # the template refuses a system message after the opening
    "role_order",  # the template demands alternating roles
    "rate_limit",
    "quota",  # a billing refusal, which no retry cures
    "auth",
    "overloaded",
    "server",
    "invalid",
]


class Failure(Struct, frozen=True):
    kind: FailureKind
    status: int  # for an error inside a 200 stream, the status that it stands for
    message: str = ""  # the provider's own words
    limit: int | None = None  # on overflow, the window and the prompt's size, where stated
    counted: int | None = None


class Reply(Struct):
    usage: Usage | None = None  # None until the provider reports some
    passes: list[Pass] = []  # how `usage` is billed, if not as one pass at `tiers`
    tiers: tuple[str, ...] = ()
    cost: float | None = None  # dollars, where the provider states them
    model: str = ""  # the one that answered
    id: str = ""  # by which a later request can name it, if the provider keeps it
    stored: list[str] = []  # the ids of other things that the provider keeps for it: containers and files
    running: bool = False  # the provider has accepted it, and had not finished when last heard from
    context_tokens: int | None = None  # the prompt's size, where it differs from the billed input
    ids: list[str] = []  # tool-call ids and reasoning signatures or ids, as a client echoes them
    calls_tool: bool = False
    ran_tools: bool = False  # the provider did, so `usage` may sum several readings of the prompt
    text: str = ""  # the assistant's prose; from a stream only when asked for
    output_bytes: int = 0  # a rough size of what was generated, for when usage is missing
    failure: Failure | None = None
    complete: bool = False  # it reached its end, and without a failure
