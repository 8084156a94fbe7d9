"""The record of what each call cost and why, for `explain`, the admin API and the dashboard."""

from proxy.journal.journal import Journal

__all__ = ["Journal"]
