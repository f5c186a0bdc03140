"""The preprocessors that turn a table into each learner's input, and the derived columns."""
