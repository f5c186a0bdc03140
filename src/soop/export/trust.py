"""The list of types that skops, and MLflow through it, must be told to trust."""

from soop.compat.scikit_learn import PIPELINE_TYPES
from soop.storage.classes import CLASSES, named_class

_OTHERS = (
    "numpy.dtype",  # scikit-learn's encoders and imputers keep one as an attribute
    "scipy.sparse._csr.csr_array",
    "scipy.sparse._csr.csr_matrix",
    # These two are caches, which a model file leaves out.
    "soop.naive_bayes.categorical._StackedTable",
    "soop.naive_bayes.counts._LogOdds",
)


def trusted_types() -> list[str]:
    """List the types that skops must be told to trust to open soop's models, also inside a pipeline.

    They are the classes that `soop.load` accepts, and a few plain containers such as NumPy's ``dtype``. None of
    them runs code from a file.

    Returns
    -------
    names : list of str
        For ``trusted`` of ``skops.io.load``, or ``skops_trusted_types`` of ``mlflow.sklearn.log_model``.

    Notes
    -----
    Unlike `soop.load`, skops does not check that a model's arrays fit together, and compiled code relies on that. A
    file that was altered on purpose can make prediction read outside its arrays.

    Examples
    --------
    >>> import soop
    >>> "soop.model.trees.trees.Trees" in soop.trusted_types()
    True
    """
    return sorted(
        {*_OTHERS, *PIPELINE_TYPES, *(f"{kind.__module__}.{kind.__qualname__}" for kind in map(named_class, CLASSES))}
    )
