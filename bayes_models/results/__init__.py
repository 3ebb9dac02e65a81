"""`Fit`, `Table`, and the file format of a fit."""
