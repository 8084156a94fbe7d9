"""What planning asks of memory."""

import asyncio
from collections.abc import Awaitable, Callable

from planners.context import PlanContext
from planners.edits.model import Edits
from planners.memory.recall import Question, Recalled, make_question

_TIMEOUT = 2.0

Recall = Callable[[Question], Awaitable[Recalled]]


async def ask_memory(recall: Recall, context: PlanContext, edits: Edits) -> Recalled:
    if not (question := make_question(context, edits)):
        return []
    async with asyncio.timeout(_TIMEOUT):
        return await recall(question)
