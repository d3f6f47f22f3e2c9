"""The report: one page, a summary and tidy tables."""
