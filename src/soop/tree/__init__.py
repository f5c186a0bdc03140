"""Decision trees, and ways to show one."""

from soop.exports import public_names

__getattr__, __dir__, __all__ = public_names(__name__)
