"""The base class, the registry, and a file for each model."""
