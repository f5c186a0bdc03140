from sklearn.ensemble import *  # noqa: F403

from soop.ensemble.adaboost import AdaBoostClassifier as AdaBoostClassifier
from soop.ensemble.adaboost import AdaBoostRegressor as AdaBoostRegressor
from soop.ensemble.bagging import BaggingClassifier as BaggingClassifier
from soop.ensemble.bagging import BaggingRegressor as BaggingRegressor
from soop.ensemble.boosting import GradientBoostingClassifier as GradientBoostingClassifier
from soop.ensemble.boosting import GradientBoostingRegressor as GradientBoostingRegressor
from soop.ensemble.boosting import HistGradientBoostingClassifier as HistGradientBoostingClassifier
from soop.ensemble.boosting import HistGradientBoostingRegressor as HistGradientBoostingRegressor
from soop.ensemble.forest.embedding import RandomTreesEmbedding as RandomTreesEmbedding
from soop.ensemble.forest.estimators import ExtraTreesClassifier as ExtraTreesClassifier
from soop.ensemble.forest.estimators import ExtraTreesRegressor as ExtraTreesRegressor
from soop.ensemble.forest.estimators import RandomForestClassifier as RandomForestClassifier
from soop.ensemble.forest.estimators import RandomForestRegressor as RandomForestRegressor
from soop.ensemble.isolation import IsolationForest as IsolationForest
from soop.ensemble.stacking import StackingClassifier as StackingClassifier
from soop.ensemble.stacking import StackingRegressor as StackingRegressor
from soop.ensemble.voting import VotingClassifier as VotingClassifier
from soop.ensemble.voting import VotingRegressor as VotingRegressor
