"""The models that the papers' models are compared with."""
