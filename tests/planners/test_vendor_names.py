"""Planners see segments and capabilities. import-linter holds their imports, and this their strings."""

import re
from pathlib import Path

import planners

WIRE = re.compile(
    r"cache_control|prompt_cache_|stream_options|anthropic-|x-claude|x-codex|x-opencode"
    r"|\.with_field\(|prompt\.value\(|\.fields\b"
)


def test_no_planner_names_a_vendors_field_or_header():
    files = list(Path(planners.__file__).parent.rglob("*.py"))
    assert files
    assert not [(file.name, found) for file in files for found in WIRE.findall(file.read_text())]
