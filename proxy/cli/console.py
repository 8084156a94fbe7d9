"""Tables and styled text on standard output."""

import rich.console


class Console(rich.console.Console):
    """Rich's console, but for its handling of a closed pipe."""

    def on_broken_pipe(self) -> None:
        """Leave it to `main`, so that every command ends alike. Rich would exit with an error."""
        raise BrokenPipeError
