"""Solvers for linear models.

`solve.solve` minimizes an `objective.Objective`, which is any loss plus an elastic-net penalty, by one of

- `lbfgs`: Newton's method and L-BFGS, for a smooth loss and an L2 penalty;
- `newton_cg`: truncated Newton, for the same problems;
- `prox_newton`: proximal Newton, for an L1 term, with `active_set` or `coordinate_descent` as the inner solver;
- `augmented_lagrangian`: for the hinge and the other losses that have no derivative at some point;
- `dual_cd`: dual coordinate descent.

`least_squares` and `iterative` solve least squares with an optional L2 penalty, and `elastic_net` with an L1 term.

Throughout, `parameters` and gradients have the shape ``(n_outputs, n_columns + 1)``, with the intercept last. Scores,
and the derivatives of the loss by them, have the shape ``(n_outputs, n_rows)``. A *pass* is one evaluation of the
objective and its gradient, which is the unit of cost. `rtol` is the distance from the minimum at which a solver may
stop, as a fraction of the objective.
"""

KERNEL_FAMILY = "linear models"
