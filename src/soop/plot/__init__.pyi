from soop.plot.ensembles import members as members
from soop.plot.ensembles import rounds as rounds
from soop.plot.regions import boundary as boundary
from soop.plot.regions import margin as margin
from soop.plot.results import confusion as confusion
from soop.plot.results import depth_curve as depth_curve
from soop.plot.results import importances as importances
from soop.plot.tree import plot_tree as plot_tree
