"""Entry point for `python -m rdmalab`."""

from .cli import main

raise SystemExit(main())
