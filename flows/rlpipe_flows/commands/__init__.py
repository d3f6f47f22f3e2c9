"""One module per `rlpipe` command."""
