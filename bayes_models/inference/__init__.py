"""NUTS in adapted coordinates, the search for modes, and diagnostics."""
