"""`soop.to_sklearn`, which makes the *scikit-learn copy* of a fitted model: scikit-learn's estimator of the same name.

`convert` finds soop's estimators in a model and checks the result. Each family has a function that takes the model,
the rows that reach it (or None) and a function to convert its parts. Only `internals` uses scikit-learn's private API.

The package `onnx` is `soop.to_onnx`, which does not go through scikit-learn.
"""
