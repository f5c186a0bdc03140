"""What a model file holds in place of a parameter that is code, but that the model does not need to predict."""

from typing import NamedTuple


class Unsaved(NamedTuple):
    """Stands for a scorer or a splitter in a model that has been loaded from a file."""

    description: str  # the object's repr
