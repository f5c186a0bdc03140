"""The search on a table that is too large for memory.

Read `survey` (one pass over all rows), `sample` (the rows of the search) and `table` (what a fit is told) first. The
other modules are the steps of the fit to all rows, which `soop.distributed.full_fit` runs on a cluster: `holdout`,
`encoding`, `boosting` and `delivery`.
"""
