"""`python -m schatten` is the `schatten` command."""

import sys

from ._cli.main import main

sys.exit(main())
