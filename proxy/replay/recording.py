"""The calls of some files, in batches, so that a folder of agents' logs is never in memory at once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain

from providers.logs.log import Log
from providers.util.loose_json import Object
from proxy.replay.assumptions import Assumptions
from proxy.replay.calls import Batch, Skipped
from proxy.replay.files import Contents, File, identify
from proxy.replay.lines import BadInput, Line, Place, parse_object, read_lines
from proxy.replay.logged import Found, restate
from proxy.replay.prompts import Prompts
from proxy.replay.reading import read_calls
from proxy.settings import Settings

# A batch is full after this much work, counted in short calls. A call takes as long again for this many
# messages, or this many bytes, in its history; and so does reading this many bytes of a file.
BATCH_WORK = 3000
_MESSAGES_A_CALL, _HISTORY_BYTES_A_CALL, _FILE_BYTES_A_CALL = 300, 1 << 20, 2 << 20
_SESSION_WORK = 4  # for its instructions


@dataclass
class Recording:
    """The newest file that is of a known kind decides whether logs or recordings are read."""

    files: Sequence[File]
    settings: Settings
    assumed: Assumptions
    skipped: Skipped
    advance: Callable[[int], None] = lambda size: None

    def __post_init__(self) -> None:
        self.files_opened = 0
        self.has_more = False  # the latest batch was not the last
        self._work = 0.0

    def batches(self) -> Iterator[Batch]:
        """Each is replayed by itself. Raises `BadInput`."""
        opened = self._open_all()
        first = next(opened, None)
        if first is None:
            raise BadInput("holds no calls")
        opened = chain([first], opened)
        if first[1].log:
            return self._logged_batches(opened)
        prompts = Prompts(self.settings)
        return iter([Batch(read_calls(self._recorded(opened), prompts, self.assumed, self.skipped), prompts)])

    def _open_all(self) -> Iterator[tuple[File, Contents]]:
        for file in self.files:
            self.files_opened += 1
            contents = identify(self._lines(file))
            if contents.log or contents.is_recording or len(self.files) == 1:
                yield file, contents
            else:
                self.skipped.files += 1

    def _lines(self, file: File) -> Iterator[Line]:
        """One file that is damaged, or is deleted meanwhile, does not stop a folder."""
        if len(self.files) == 1:
            yield from read_lines(file.path, self.advance)
            return
        try:
            for line in read_lines(file.path, self.advance):
                yield line._replace(place=line.place._replace(file=file.name))
        except BadInput as error:
            self.skipped.add_problem(f"the rest of {file.name}: {error}")

    def _recorded(self, opened: Iterator[tuple[File, Contents]]) -> Iterator[Line]:
        for _, contents in opened:
            self.skipped.files += bool(contents.log)
            yield from () if contents.log else contents.lines

    def _logged_batches(self, opened: Iterator[tuple[File, Contents]]) -> Iterator[Batch]:
        found, families = list[Found](), set[str]()
        for each in self._distinct(opened):
            if found and self._work >= BATCH_WORK:
                self.has_more, self._work = True, 0.0
                yield restate(found, self.settings, self.assumed, self.skipped)
                found, families = [], set()
            history = each.call.history
            self._work += 1 + len(history) / _MESSAGES_A_CALL + sum(map(len, history)) / _HISTORY_BYTES_A_CALL
            self._work += _SESSION_WORK * (each.call.family not in families)
            found.append(each)
            families.add(each.call.family)
        self.has_more = False
        yield restate(found, self.settings, self.assumed, self.skipped)

    def _distinct(self, opened: Iterator[tuple[File, Contents]]) -> Iterator[Found]:
        """A fork or a resumed session may begin with a copy of another's calls."""
        seen: set[int] = set()
        for file, contents in opened:
            self.skipped.files += not contents.log
            if contents.log and self.assumed.dialect not in (None, contents.log.dialect.name):
                raise BadInput(f"a log of {contents.log.agent}; --dialect restates only conversations")
            for each in self._calls_in(file, contents.lines, contents.log) if contents.log else ():
                call = each.call
                if call.id and hash(call.id) in seen:
                    self.skipped.copies += 1
                elif call.reply.usage and call.history and (call.model or self.assumed.model):
                    seen.add(hash(call.id))
                    yield each
                else:
                    self.skipped.incomplete += 1

    def _calls_in(self, file: File, lines: Iterator[Line], kind: type[Log]) -> Iterator[Found]:
        log, place = kind(partial(self._entries_of, {file})), Place(0)
        for place, text, unfinished in lines:
            self._work += len(text) / _FILE_BYTES_A_CALL
            try:
                calls = list(log.add(parse_object(text)))
            except (ValueError, RecursionError):
                calls = []
                self.skipped.unfinished += unfinished
                self.skipped.bad += not unfinished
            self.skipped.other, log.unused = self.skipped.other + log.unused, 0
            yield from (Found(call, kind, place) for call in calls)
        yield from (Found(call, kind, place) for call in log.finish())
        self.skipped.copies += log.copies

    def _entries_of(self, visited: set[File], session: str) -> Iterator[Object]:
        named = (file for file in self.files if session and session in file.name and file not in visited)
        if file := next(named, None):
            visited.add(file)
            with suppress(BadInput):  # it is reported when that file's own turn comes
                for line in read_lines(file.path):
                    with suppress(ValueError, RecursionError):
                        yield parse_object(line.text)
