"""Hierarchical Bayesian models of how observers learn in psychophysical tasks.

The names in `__init__.pyi` load on first use, so that importing the package does not import PyMC.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
