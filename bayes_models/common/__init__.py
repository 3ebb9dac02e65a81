"""Errors, type aliases, validation and atomic writes."""
