from soop import accel as accel
from soop import distributed as distributed
from soop import ensemble as ensemble
from soop import inspection as inspection
from soop import linear_model as linear_model
from soop import losses as losses
from soop import naive_bayes as naive_bayes
from soop import plot as plot
from soop import runs as runs
from soop import svm as svm
from soop import tree as tree
from soop.auto import AutoClassifier as AutoClassifier
from soop.auto import AutoRegressor as AutoRegressor
from soop.export.convert import to_sklearn as to_sklearn
from soop.export.onnx.convert import to_onnx as to_onnx
from soop.export.trust import trusted_types as trusted_types
from soop.runs.evaluation import evaluate as evaluate
from soop.runs.loading import load as load
from soop.runs.overview import inspect_table as inspect_table
from soop.runs.prediction import predict as predict
from soop.runs.refitting import refit as refit
from soop.runs.training import train as train
from soop.storage.model_file import save as save
from soop.tables import read_table as read_table

__version__: str
