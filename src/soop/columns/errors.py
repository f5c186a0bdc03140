"""What is raised when a column's values do not suit its type."""


class ColumnError(ValueError):
    """A column cannot be read as its type requires, as when a column of numbers holds words."""


class ColumnWarning(UserWarning):
    """A column can be read, but differs from the training data in a way that may spoil the predictions."""


class DriftWarning(ColumnWarning):
    """A batch's values of a column lie far from where they lay in training."""
