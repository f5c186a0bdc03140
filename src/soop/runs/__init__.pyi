from soop.runs.evaluation import Evaluation as Evaluation
from soop.runs.log import RunWarning as RunWarning
from soop.runs.run import Run as Run
