"""Keep citations right that name a document by its position in the request.

The model cites by the positions in the prompt that it was sent, and the client reads them as positions in its
own. So they must be the same: each document that a cut removes leaves an empty one in its place.
"""

from collections import Counter
from typing import NamedTuple

from planners.compaction.cut import Cut
from providers.dialect import EVERY_CITATION
from providers.prompt import Prompt


class Citations(NamedTuple):
    stand_ins: tuple[str, ...] = ()  # blocks in JSON, which go before the digest
    uncited: tuple[str, ...] = ()  # the positions whose text has changed, so that citations of it must go


def plan_citations(prompt: Prompt, cut: Cut, most_stand_ins: int) -> Citations:
    """Where positions cannot be kept, no citation by position is sent at all."""
    stubbed, retained = {(stub.index, stub.part) for stub in cut.stubs}, set(cut.retained)
    seen: Counter[str] = Counter()
    stand_ins: list[str] = []
    uncited: list[str] = []
    is_cited = is_reordered = False
    for index, segment in enumerate(prompt.messages):
        is_removed = cut.start <= index < cut.end and index not in retained
        for source in prompt.dialect.citable(segment.raw):
            is_cited = is_cited or source.enabled
            is_reordered = is_reordered or (index in retained and bool(stand_ins))
            stand_ins += [source.stand_in] * is_removed
            if is_removed or any((index, part) in stubbed for part in source.parts):
                uncited.append(f"{source.series}:{seen[source.series]}")
            seen[source.series] += 1
    if not (uncited and (is_cited or any(prompt.dialect.may_cite(each.raw) for each in prompt.messages))):
        return Citations()
    if is_reordered or len(stand_ins) > most_stand_ins:
        return Citations(uncited=(EVERY_CITATION,))
    return Citations(tuple(stand_ins), tuple(uncited))
