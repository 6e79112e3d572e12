"""`python -m mediaio`."""

import sys

from mediaio._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
