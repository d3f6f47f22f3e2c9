"""What the on-policy algorithms with a stochastic policy share."""
