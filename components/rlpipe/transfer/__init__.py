"""Starting a network from another policy's layers."""
