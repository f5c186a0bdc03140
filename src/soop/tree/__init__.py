"""Decision trees, and ways to show one."""

from soop.lazy_imports import public_names

__getattr__, __dir__ = public_names(__name__)
