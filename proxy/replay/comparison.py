"""One replay from start to end: batches of calls go in, and a summary comes out."""

from collections.abc import Sequence

from proxy.replay.advice import give_advice, write_headline
from proxy.replay.assumptions import Assumptions
from proxy.replay.calls import Batch, Skipped
from proxy.replay.notes import Notes
from proxy.replay.runner import Runner, Track
from proxy.replay.summary import Figures, Summary
from proxy.settings import Settings


class Comparison:
    """Of going direct with going through prefixd."""

    def __init__(self, settings: Settings, assumed: Assumptions, track: Track) -> None:
        self._settings, self._runner = settings, Runner(settings, assumed, track)
        self.figures, self._notes = Figures(), Notes(settings, assumed)

    async def add(self, batch: Batch) -> None:
        replayed = await self._runner.replay(batch)
        self.figures.add(replayed, batch.start)
        self._notes.add(replayed)

    def summarise(self, source: str, remarks: Sequence[str], skipped: Skipped) -> Summary:
        """`remarks` on what was replayed end the headline."""
        figures = self.figures
        return Summary(
            source=source,
            calls=figures.total.calls,
            seconds=round(figures.last - figures.first),
            headline=[*write_headline(figures), *remarks],
            ways=figures.total.ways(),
            recorded=figures.total.recorded(),
            advice=give_advice(figures, self._settings),
            notes=self._notes.written(self._runner.catalog.priced_as, skipped),
            conversations=figures.groups(),
            opportunities=figures.opportunities(),
        )
