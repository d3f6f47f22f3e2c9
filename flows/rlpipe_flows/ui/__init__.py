"""The servers behind `rlpipe ui`."""
