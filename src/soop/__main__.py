"""`python -m soop`."""

import sys

from soop.cli import main

if __name__ == "__main__":
    sys.exit(main())
