"""What the algorithms with a deterministic actor share."""
