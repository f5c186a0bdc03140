"""What all estimators share: checks of parameters, inputs, targets and weights."""
