"""`python -m arenascope_app`: the same as `arenascope`."""

import sys

from arenascope_app.cli import main

sys.exit(main())
