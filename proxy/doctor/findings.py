"""What a check found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["ok", "differs", "failed", "warning", "cannot tell", "not checked"]


@dataclass(frozen=True)
class Finding:
    """One line of the report."""

    check: str
    status: Status
    text: str
    observed: Mapping[str, Any] = field(default_factory=dict)  # the profile's fields, as calls showed them
    before: Mapping[str, Any] = field(default_factory=dict)  # the profile's values, of those that differ


@dataclass
class Section:
    """The findings on this installation, on an upstream, or on a model."""

    title: str
    findings: list[Finding] = field(default_factory=list)
