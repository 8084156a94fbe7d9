"""Task lists, which agents keep by calling a tool with the whole list each time."""

import json
import re

from msgspec import Struct

from planners.compaction.digest.sources import one_line
from providers.content import Part

_TOOL = re.compile(r"(?i:todo|task_?(list|tracker))|(?i:plan(ner|ning)?)(?![a-z])")
_MAX_CHARS = 100_000
_LINE_CHARS = 400
_WORDING = ("content", "step", "title", "description", "text", "task")
_FINISHED = ("completed", "done", "cancelled")
_URGENCY = {"high": 0, "medium": 1, "low": 2}


class Task(Struct, frozen=True):
    text: str
    status: str
    priority: str


def is_task_tool(name: str) -> bool:
    return bool(_TOOL.search(name[:200]))


def task_list(call: Part) -> list[Task]:
    """The list that a call sets; empty if it is another kind of call or only amends the list."""
    if call.kind != "call" or len(call.text) > _MAX_CHARS or not is_task_tool(call.name):
        return []
    try:
        arguments = json.loads(call.text)
    except (ValueError, RecursionError):
        return []
    if not isinstance(arguments, dict) or arguments.get("merge"):
        return []
    for items in arguments.values():
        if isinstance(items, list) and items and all(isinstance(i, dict) and "status" in i for i in items):
            return [
                Task(
                    next((item[key] for key in _WORDING if isinstance(item.get(key), str)), ""),
                    str(item["status"]),
                    str(item.get("priority", "medium")),
                )
                for item in items
            ]
    return []


def render_tasks(tasks: list[Task], chars: int) -> str:
    """In their own order. As the budget demands, finished tasks go first, then the lowest priority."""
    lines = [one_line(f"- [{task.status}] {task.text}", _LINE_CHARS) for task in tasks]
    kept = set()
    for index in sorted(range(len(tasks)), key=lambda index: _importance(tasks[index])):
        chars -= len(lines[index]) + 1
        if chars < 0:
            break
        kept.add(index)
    shown = [line for index, line in enumerate(lines) if index in kept]
    if shown and len(shown) < len(tasks):
        shown.append(f"({len(tasks) - len(shown)} more left out)")
    return "\n".join(shown)


def _importance(task: Task) -> tuple[bool, bool, int]:
    return task.status in _FINISHED, task.status != "in_progress", _URGENCY.get(task.priority, 1)
