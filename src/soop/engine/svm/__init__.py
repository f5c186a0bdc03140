"""Training of kernel SVMs by decomposition, in LIBSVM's terms. docs/svm.md walks through the solver.

`dual_problem` states the problem and defines *variable*, *side* and *group*. A *round* optimises one *working set* of
variables, and a *step* is one SMO or Newton update within it. The *active set* is what shrinking leaves.

Costs and *efforts* are estimates in nanoseconds. They stand in for a clock, so that no result depends on timing.
"""

KERNEL_FAMILY = "kernel SVMs"
