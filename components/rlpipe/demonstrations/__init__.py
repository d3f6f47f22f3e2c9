"""Episodes stored as Minari datasets."""
