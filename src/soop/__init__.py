"""Classical supervised learning on tables, with scikit-learn's API."""

from soop.lazy_imports import public_names

__version__ = "0.3.0"
__getattr__, __dir__ = public_names(__name__)
