"""Linear algebra that several engines share.

`vectors`, `sparse`, `cholesky` and `symmetric` are for compiled code. `blas`, `lapack` and `conjugate_gradient` are
for Python.
"""

KERNEL_FAMILY = "linear algebra"
