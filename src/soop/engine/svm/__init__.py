"""Training of kernel SVMs. `docs/svm.md` walks through the solver.

A *point* is a training row. A *variable* is one of a point's two multipliers, on its positive or its
negative *side*. A *group* is the variables whose sum is fixed. A *round* optimises a *block* of them.
A *plan* is a whole fit, a *course* one thread's way through it, and a *problem* one dual on that way.
"""

KERNEL_FAMILY = "kernel SVMs"
