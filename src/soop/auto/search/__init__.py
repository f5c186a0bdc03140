"""The hyperparameter search: the portfolio of learners, the sampler, the scheduler and the executor."""
