"""The report of a run. `gathering` turns finished searches into `facts`, and `page` renders those as HTML."""
