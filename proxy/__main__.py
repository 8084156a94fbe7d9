"""`python -m proxy` is the `prefixd` command."""

import sys

from proxy.cli import main

if __name__ == "__main__":
    sys.exit(main())
