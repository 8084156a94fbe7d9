"""The edits in force for a conversation. Every index counts the client's own messages."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from planners.compaction.cut import Cut

Authority = Literal["runtime", "user", "retrieved"]
Retention = Literal["latest", "timeline"]
BodyKind = Literal["text", "delta", "tombstone"]


class Record(Struct, frozen=True, array_like=True):
    """One revision of a piece of state, inserted into the prompt as a message."""

    key: str
    kind: BodyKind
    body: str  # a delta's is JSON with sorted keys
    authority: Authority = "runtime"
    retention: Retention = "latest"
    revision: int = 0
    at: int = 0  # it goes before this message
    hidden: bool = False  # compacted away, and kept only so that its revision is not used again
    replaceable: bool = False  # it may be taken out when a new revision comes
    trails: bool = False  # the user message before it is long, so it is not put in front of that


class Compaction(Struct, frozen=True):
    """A cut that is in force, with what replaces the messages that it leaves out."""

    id: str  # a digest of the summary and its range
    cut: Cut
    archived: int  # how many messages its checkpoint holds
    items: tuple[str, ...] = ()  # the provider's own compaction, as JSON messages, in place of a digest
    lasting: tuple[int, ...] = ()  # messages inside the cut that stay all the same
    private: bool = False  # it may repeat what the instructions say, so it is not for look-alikes
    source: bytes = (
        b""  # names the instructions and tools, if its summary was made from the client's text alone
    )
    tokens_after: int = 0
    stand_ins: tuple[str, ...] = ()  # empty documents, in JSON, that keep later ones in their positions
    uncited: tuple[str, ...] = ()  # positions of which no citation is sent
    recalls_by_words: bool = False  # under a cut that an older version made, requests go on as they did


class Pin(Struct, frozen=True):
    """Instructions held as they were, while lines added since travel as records."""

    base: bytes  # a short digest of each line
    added: bytes


class ToolChange(Struct, frozen=True):
    """Tools that were added or removed in mid-conversation, before message `at`."""

    at: int
    added: tuple[str, ...]
    removed: tuple[str, ...]


class Rearrangement(Struct, frozen=True):
    """The blocks of the instructions that stay. The others go after them, or beside the newest turn."""

    constant: tuple[int, ...]
    beside_turn: bool = False
    at: int = 0  # they go before this message; 0 for after the newest input
    version: int = 0  # a hash of the text that was put there
    trails: bool = False  # as for a record


class InputLayout(Struct, frozen=True):
    """How one text of a message is reordered and split. It holds line numbers, and no text."""

    message: int
    part: int
    moved: tuple[tuple[int, int], ...] = ()  # ranges of lines that go to its end
    splits: tuple[int, ...] = ()  # numbers of leading lines after which a marker goes
    marked: bool = False


class MovedMessage(Struct, frozen=True):
    """One of the user's messages, which is sent later than it stands."""

    index: int
    at: int  # it goes before this message


class Edits(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that the prompt as sent differs by from the client's. The ledger stores these field names."""

    compaction: Compaction | None = None
    records: tuple[Record, ...] = ()
    delimiter: str = ""
    folds_records: bool = False  # into a tool result, where the profile asks. The first release did not
    wording: int = 1  # its version, which is set with the delimiter
    notices_due: tuple[int, ...] = ()  # from each of these messages the wording's notice must be given again
    placeholders: tuple[bytes, ...] = ()  # slots of the instructions
    pin: Pin | None = None
    tools: tuple[str, ...] = ()  # as first sent, in JSON
    tool_changes: tuple[ToolChange, ...] = ()
    instructions_moved: bool = False
    stale_before: int = 0  # reasoning before this message no longer fits what precedes it
    open_round: int = 0  # from here it is left for the provider to drop, if it can
    shard: int = 0
    splits: tuple[int, ...] = ()  # hashes of the prefixes of the instructions that other requests share
    rearranged: Rearrangement | None = None
    inputs: tuple[InputLayout, ...] = ()
    moved_opening: MovedMessage | None = None

    @property
    def takes_from_instructions(self) -> bool:
        """Whether some of what the instructions first said stands among the messages."""
        return bool(self.placeholders or (self.rearranged and self.rearranged.beside_turn))

    def within(self, shared_messages: int) -> "Edits":
        """What still applies to a history that has only its first `shared_messages` in common."""
        compaction = self.compaction
        if compaction and compaction.archived > shared_messages:
            stubs = tuple(stub for stub in compaction.cut.stubs if stub.index < shared_messages)
            shorter = replace(compaction, cut=replace(compaction.cut, stubs=stubs), archived=shared_messages)
            compaction = shorter if shared_messages and compaction.cut.end <= shared_messages else None
        rearranged = self.rearranged
        if rearranged and rearranged.at > shared_messages:
            rearranged = replace(rearranged, at=0, version=0)
        moved = self.moved_opening
        return replace(
            self,
            moved_opening=moved if moved and moved.at < shared_messages else None,
            rearranged=rearranged,
            inputs=tuple(layout for layout in self.inputs if layout.message < shared_messages),
            compaction=compaction,
            records=tuple(record for record in self.records if record.at <= shared_messages),
            notices_due=tuple(at for at in self.notices_due if at <= shared_messages),
            tool_changes=tuple(change for change in self.tool_changes if change.at <= shared_messages),
            stale_before=min(self.stale_before, shared_messages),
            open_round=min(self.open_round, shared_messages),
        )


NO_EDITS = Edits()
