"""Bayesian and model-based clustering.

The public names are listed in ``__init__.pyi``. Each loads on first use, so that ``import mapmix``
pays for neither Numba, PyMC nor ArviZ.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
