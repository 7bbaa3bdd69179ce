"""`python -m bids_encoding` is the `bids-encoding` command."""

from bids_encoding.cli import main

raise SystemExit(main())
