"""The numpydoc entries that `AutoClassifier` and `AutoRegressor` share."""

ENTRIES = """
time_limit : float, default=60
    The seconds for the whole fit, including the preparation of the table but not one-time compilation. The fit ends
    sooner when more trials would not help. It always finishes one learner, and says in ``notes_`` if that made it
    overrun.
trials : int, default=None
    Run this many trials, however long they take, and ignore ``time_limit``. The result then repeats to the bit.
models : str or list of str, default=None
    The families to choose from: "baseline", "bayes", "linear", "tree", "boosting", "forest", "svm", "network",
    "bagging", "adaboost" and "voting". None means all but "bagging" and "adaboost", which seldom improve the blend.
    Without "voting" the result is a single model.
kinds : dict of str to str, default=None
    Overrides the inferred type of the named columns, with "number", "category", "date", "text", "identifier" or
    "dropped".
split : {"auto", "random"}, default="auto"
    With "auto", the fit looks for entities that repeat and for a column of times, unless ``groups`` or ``order`` is
    given. "random" treats the rows as independent.
keep : str or list of str, default=None
    Columns to learn from even if they leak the target. They are then listed in ``suspects_``.
exportable : bool, default=False
    Whether to use only what `soop.to_onnx` can write. Free text is then left out, and categories are not split into
    words or parts.
cv : int, splitter or iterable, default=None
    The folds of the search: their number, a scikit-learn splitter, or pairs of training and validation indices. The
    holdout's rows are left out of them. All are used, whatever the time limit. None means up to six.
warm_start : bool, default=False
    Whether another ``fit`` continues the search. It runs the best trials again, and then tries ``trials`` new ones or
    uses the rest of ``time_limit``.
on_interrupt : {"raise", "keep"}, default="raise"
    With "keep", Ctrl-C ends the fit with the best model so far, and sets ``interrupted_``.
random_state : int, RandomState instance or None, default=0
    The seed of the splits, the sampler and the learners.
n_jobs : int, default=None
    The number of threads. None and -1 use every core that the process may use, and -2 all but one. Under a time
    limit, more threads allow more trials. With ``trials`` the result does not depend on it.
verbose : int, default=0
    Above 0, print the notes, and show the progress with the best model so far.
X : data frame, array-like, dict or list of dict
    The rows to predict. Named columns are matched to those of training by name, so their order does not matter and
    extra ones are ignored. An array is matched by position. A dict or a pandas Series is one row.
assessment_ : Assessment
    The ``score`` on the holdout, its 95% confidence interval from ``low`` to ``high``, and the ``baseline``.
    ``scope`` says what it is a score of, and ``alternatives`` has the scores of other uses.
metric_ : str
    The name of the metric that was used. It is "scorer" if that was an object.
leaderboard_ : pandas.DataFrame
    Every trial, best first. Its validation scores guided the search, so the best of them are optimistic.
leaderboard_rows_ : list of LeaderboardRow
    The same as records.
best_name_ : str
    The name, in the leaderboard, of the model that predicts.
members_ : list of Member
    The fitted learners whose weighted mean is the prediction.
decision_ : Decision
    The rule that turns probabilities into classes, and scores predictions.
encoder_ : ColumnEncoder
    Turns the table into numbers. Its ``columns_`` give the type of each column and the reason for it.
holdout_ : Holdout or None
    The holdout's rows and their predictions. It is None for under five rows, and after saving or pickling.
oof_predictions_ : ndarray of shape (n_samples,) or (n_samples, n_classes)
    For each row of the fit, the prediction or the probabilities from models that did not learn from it. It is NaN for
    the earliest rows of a split by time, for rows that ``cv`` never validates, and for rows that were not used.
split_ : {"random", "group", "time"}
    How the rows were split.
entity_ : str or None
    The column of entities, if one was found. One blend then predicts its known values, and another the new ones.
order_ : str or None
    The column of times, if one was found.
n_folds_ : int
    The number of cross-validation folds.
n_rows_ : int
    The number of rows that were used, without those of zero weight and those that sampling left out.
sample_rows_ : ndarray of int or None
    If the table was too large to be held in one place, the positions in it of the rows that the search saw.
    ``oof_predictions_`` is then for those rows alone. Otherwise it is None.
suspects_ : list of str
    The columns that may leak the target. The model still learns from them.
leaks_ : list of str
    The columns that leak the target and were left out.
notes_ : list of str
    What else the user should know: sampling, duplicate rows, an overrun, or members that were not refitted.
interrupted_ : bool
    Whether Ctrl-C ended the fit early.
"""
