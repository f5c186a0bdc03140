"""The delivered model: ensemble selection, calibration and the final refit."""
