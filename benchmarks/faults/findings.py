"""What the clients, the provider and the probes saw during a run."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Holdings:
    """What one replica holds at one moment."""

    sockets: int  # other than those to Redis
    redis_sockets: int
    tasks: int
    requests: int
    upstream_calls: int
    buffered_bytes: int


@dataclass
class Findings:
    wanted_turns: int
    turns: int = 0
    seconds: float = 0.0
    upsets: list[str] = field(default_factory=list)  # those that were carried out
    faults: Counter[str] = field(default_factory=Counter)  # what the provider did with each call
    outcomes: Counter[str] = field(default_factory=Counter)  # what a client made of each attempt
    misdelivered: list[str] = field(default_factory=list)
    passed_off: list[str] = field(default_factory=list)
    spoiled: list[str] = field(default_factory=list)  # prompts that the provider had to refuse
    own_errors: list[str] = field(default_factory=list)
    # By tenant and the checkpoints that a prompt named: the messages that it lacked.
    dropped: defaultdict[tuple[str, frozenset[str]], set[str]] = field(
        default_factory=lambda: defaultdict(set)
    )
    unarchived: list[str] = field(default_factory=list)
    holdings: list[tuple[Holdings, Holdings]] = field(default_factory=list)  # idle, and at the end
    memory: list[tuple[float, int]] = field(default_factory=list)  # progress, and resident bytes
    cpu: dict[str, float] = field(default_factory=dict)  # seconds a request, after the last upset
