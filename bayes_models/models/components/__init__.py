"""The components that several models use."""
