"""The session logs that coding agents write, read into the calls that they stand for."""

from providers.logs.claude_code import ClaudeCodeLog
from providers.logs.codex import CodexLog
from providers.logs.log import Log

LOGS: tuple[type[Log], ...] = (ClaudeCodeLog, CodexLog)
