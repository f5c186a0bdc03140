"""From a table to a model, a score, a report and predictions. The `soop` command calls these functions."""

from soop.lazy_imports import public_names

__getattr__, __dir__ = public_names(__name__)
