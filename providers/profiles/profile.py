"""What one model on one kind of upstream can do. Planners ask this, never a vendor's name."""

from typing import Literal

from msgspec import Struct

from providers.parsing.images import ImageRule


class Lifetime(Struct, frozen=True, forbid_unknown_fields=True):
    """How long a cache entry lives, and what writing it costs as a multiple of plain input."""

    name: str  # the wire value; empty where there is nothing to choose
    seconds: int
    write: float = 1.0


class Rates(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars per million tokens, for prompts of more than `above` tokens."""

    input: float
    cache_read: float
    cache_write: float
    cache_write_long: float
    output: float
    above: int = 0


class Profile(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The defaults are the cautious ones: nothing is added that a strict server could refuse."""

    # automatic: any prefix is reused. markers: only up to a `cache_control`. breakpoints: only up
    # to a `prompt_cache_breakpoint` or the newest message.
    cache: Literal["automatic", "markers", "breakpoints"] = "automatic"
    has_cache: bool = True  # without one, no edit of the text could pay
    min_tokens: int = 0  # shorter prefixes are not cached
    block_tokens: int = 1  # hits are floored to a multiple of this
    max_markers: int = 4
    look_back: int = 20
    merges_tool_runs: bool = True  # a run of calls or of results uses up one place of the look-back
    lifetime: Lifetime | None = None  # None: not known to expire
    long_lifetime: Lifetime | None = None
    read: float = 0.1  # a cache read as a multiple of plain input, where no price is known
    reports_cache: bool = False  # usage can be trusted to show every hit
    cache_key: Literal["none", "routes", "partitions"] = "none"
    cache_key_header: str = ""  # the key travels in this header instead of the body
    stream_usage: bool = False  # a Chat stream may be asked for its usage
    instructions_cached: bool = True
    late_system: bool = False  # a system or developer message may follow the opening
    strict_turns: bool = True  # a user message may not follow a user or tool message
    user_ends_round: bool = False  # a user message after a tool result costs the round its reasoning
    bound_reasoning: Literal["no", "refused", "dropped"] = "no"  # its fate after an edited prefix
    signed_calls: bool = False  # a tool call is refused without the signature of the reasoning behind it
    restrict_tools: bool = False  # `allowed_tools` narrows the list without changing it
    add_tools: bool = False  # a later message can bring in a tool
    remove_tools: bool = False  # a later message can withdraw a tool
    prewarm: bool = False  # the cache can be refreshed without generating
    native_compaction: bool = False
    images: ImageRule | None = None  # None: not known, so their tokens are a guess
    window: int | None = None  # usable input tokens; never guessed
    truncates: bool = False  # it drops what does not fit the window, without an error
    reserved_output: int = 0  # the room for output in a listed window
    learns_model: bool = False  # the name is a deployment's, so its replies tell which model it is
    lists_window: bool = False  # the server's model list states the window, whatever the model's name
    output_limit_field: str = ""  # the only one that the server reads; empty for the dialect's own
    service_tiers: dict[str, float] = {}  # the multiple of `rates`, for a tier that a reply names
    rates: tuple[Rates, ...] = ()  # by rising `above`; empty when the price is unknown
    unknown: Literal["", "upstream", "model"] = ""  # what no rule knows, so that these are only defaults

    def usable(self, window: int | None) -> int | None:
        """The input that fits a listed window. A family's small-window variants keep no room for output."""
        return window - self.reserved_output if window and window > self.reserved_output else window
