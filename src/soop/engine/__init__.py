"""Training. Engines take plain arrays and know nothing of scikit-learn."""
