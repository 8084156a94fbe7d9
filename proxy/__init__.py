"""The shell: HTTP, upstream calls, stores, jobs, memory, metrics, admin and the command line."""
