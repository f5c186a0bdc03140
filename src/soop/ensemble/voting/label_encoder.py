"""`VotingClassifier.le_`. It is imported on first use, because ``sklearn.preprocessing`` is slow to load."""

from typing import Any

from sklearn.preprocessing import LabelEncoder


class ClassesEncoder(LabelEncoder):
    """A `LabelEncoder` whose `classes_` are those of an ensemble, so that changing one changes the other."""

    def __init__(self, ensemble: Any) -> None:
        self.ensemble = ensemble

    @property
    def classes_(self) -> Any:
        return self.ensemble.classes_

    @classes_.setter
    def classes_(self, classes: Any) -> None:
        self.ensemble.classes_ = classes

    def __sklearn_is_fitted__(self) -> bool:
        return True
