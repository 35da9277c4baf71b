"""Entry point for `python -m rdmakit`."""

from .cli import main

raise SystemExit(main())
