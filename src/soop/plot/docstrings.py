"""Numpydoc entries that the plotting functions share."""

PLOT_DOCS = """
X : array-like or data frame of shape (n_samples, 2) or (n_samples, 1)
    The rows, which set the range of the axes. A classifier needs two columns of numbers, and a regressor one or two.
y : array-like of shape (n_samples,), default=None
    The targets. If they are given, the rows are drawn as points; of more than 3,000 rows, a sample is drawn.
ax : matplotlib.axes.Axes, default=None
    The axes to draw on. None makes a new figure.
"""

PANEL_DOCS = """
ax : matplotlib.axes.Axes or array-like of Axes, default=None
    Axes for each panel, or one Axes to divide into panels. None makes a new figure.
"""
