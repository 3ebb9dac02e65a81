"""A whole analysis, and the page that reports it."""
