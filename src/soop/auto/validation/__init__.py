"""How models are scored: splits, metrics, confidence intervals and leak detection."""
