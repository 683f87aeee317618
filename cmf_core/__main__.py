"""`python -m cmf_core`."""

import sys

from cmf_core.cli import main

if __name__ == "__main__":
    sys.exit(main())
