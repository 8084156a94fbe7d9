"""Python imports this as it starts, in each child process that has this folder on its PYTHONPATH."""

import error_hooks

error_hooks.watch_prefixd()
error_hooks.watch_uncaught_exceptions()
