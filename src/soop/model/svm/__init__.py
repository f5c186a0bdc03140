"""Kernel functions, and prediction with fitted support vector machines.

In this package and in `engine.svm`, *kernel* means the SVM's kernel function. A *point* is a row that has been centred
and scaled for it.
"""

KERNEL_FAMILY = "kernel SVMs"
