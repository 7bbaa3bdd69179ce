"""The `bids-encoding-tools` command: everything around the two levels."""
