"""Running stages on a Ray cluster, whose nodes share no files with the driver."""
