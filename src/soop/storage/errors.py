"""What saving and loading raise."""


class ModelFileError(ValueError):
    """A file that is not a model, is damaged, or comes from a newer soop."""


class UnstorableError(TypeError, ValueError):
    """A model with a part that a model file cannot hold."""


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
