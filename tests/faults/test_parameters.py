import numpy as np
import pytest
from sklearn.base import clone

from tests.faults.learners import EVERY, counts, outputs, over, set_if_taken


def as_numpy(value, integer):
    if isinstance(value, bool | str | float):
        return np.array(value)[()]
    return (
        integer(value) if isinstance(value, int) and np.iinfo(integer).min <= value <= np.iinfo(integer).max else value
    )


@over(EVERY)
@pytest.mark.parametrize("integer", [np.int8, np.uint8])
def test_a_numpy_scalar_acts_as_its_python_value(model, integer):
    X, y = counts(300)
    set_if_taken(model, max_depth=10, min_samples_leaf=2, max_leaf_nodes=127, n_jobs=2)
    scalars = {name: as_numpy(value, integer) for name, value in model.get_params().items()}
    scalars = {name: value for name, value in scalars.items() if isinstance(value, np.generic)}
    narrow = clone(model).set_params(**scalars)
    np.testing.assert_array_equal(outputs(narrow.fit(X, y), X), outputs(model.fit(X, y), X))
    assert all(narrow.get_params()[name] is value for name, value in scalars.items())
