"""The DART estimators."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from quantboost.boosting.dart.trees import MAX_LEAVES, HistogramSettings
from quantboost.boosting.dropout import NORMALIZATIONS, Dropout
from quantboost.boosting.effects import Interpretable
from quantboost.boosting.loop import TreeKind
from quantboost.boosting.rounds import Patience
from quantboost.boosting.settings import NONE, either, whole
from quantboost.boosting.smooth.moments import MAX_DEPTH
from quantboost.boosting.smooth.trees import SmoothSettings
from quantboost.boosting.targets import Classifier, Regressor
from quantboost.errors import InputError
from quantboost.plots.charts import plot_lines

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DEFAULT_RATE = 0.1


@dataclass(eq=False, repr=False)
class _Dart(Interpretable):
    n_estimators: int | str = "auto"
    normalization: str = "paper"
    learning_rate: float | None = None
    max_depth: int | None = 4
    drop_rate: float = 0.1
    skip_drop: float = 0.0
    max_drop: int | None = None
    one_drop: bool | None = None
    sample_type: str = "uniform"
    reg_lambda: float = 1.0
    min_samples_leaf: int = 20
    cv: Any = 5
    horizon: int | None = None
    n_jobs: int | None = -1
    random_state: Any = 0
    _: KW_ONLY
    warmup_rounds: int = 0
    max_leaves: int | None = None
    base_learner: str = "histogram"
    patience: int = 50
    cache_mb: float = 256

    _own_rules: ClassVar = {"max_leaves": either(NONE, whole(2, MAX_LEAVES))}

    def _own_settings(self) -> dict[str, Any]:
        return {**super()._own_settings(), "learning_rate": self._rate()}

    def _rate(self) -> float:
        if self.learning_rate is None:
            return 1.0 if self.normalization == "paper" else _DEFAULT_RATE
        if self.normalization == "paper":
            others = ", ".join(map(repr, NORMALIZATIONS[1:]))
            raise InputError(
                f"normalization='paper' has no learning rate, but learning_rate="
                f"{self.learning_rate!r} was given. Leave it out, or choose one of {others}."
            )
        return self.learning_rate

    def _trees(self) -> TreeKind:
        if self.base_learner == "smooth":
            if self.max_depth is None or self.max_depth > MAX_DEPTH:
                raise InputError(f"Smooth trees need a max_depth of at most {MAX_DEPTH}.")
            return SmoothSettings(int(self.max_depth), known_noise=self._loss().known_noise)
        depth = min(int(self.max_depth or MAX_LEAVES), MAX_LEAVES)
        leaves = min(int(self.max_leaves or MAX_LEAVES), 1 << depth)
        cache_bytes = int(self.cache_mb * 2**20) if self._dropout().is_active else 0
        return HistogramSettings(
            depth, leaves, float(self.reg_lambda), self.min_samples_leaf, cache_bytes
        )

    def _dropout(self) -> Dropout:
        return Dropout(
            self.normalization,
            float(self._rate()),
            self.drop_rate,
            self.skip_drop,
            self.max_drop,
            self.normalization == "paper" if self.one_drop is None else self.one_drop,
            self.sample_type == "weighted",
            self.warmup_rounds,
        )

    def _stop_rule(self) -> Patience:
        return Patience(self.patience)

    @property
    def ledger_(self) -> pl.DataFrame:
        """A row per round: the trees omitted, the factor they got, and the new tree's weights.

        Round k grew tree k - 1.
        """
        check_is_fitted(self, "ensemble_")
        rounds = self.ensemble_.ledger.rounds
        return pl.DataFrame(
            {
                "round": np.arange(1, len(rounds) + 1),
                "omitted": pl.Series(
                    [entry.omitted.tolist() for entry in rounds], dtype=pl.List(pl.Int64)
                ),
                "factor": np.array([entry.factor for entry in rounds]),
                "first_weight": np.array([entry.weight for entry in rounds]),
                "final_weight": self.ensemble_.weights,
            }
        )

    def tree_weights(self, n_rounds: int | None = None) -> np.ndarray:
        """Each tree's weight at the end, or as it stood after `n_rounds`."""
        return self.ensemble_.ledger.weights(self._rounds(n_rounds))

    def tree_contributions(self, X: Any) -> np.ndarray:
        """The root mean square of what each tree adds to the raw forecast for X."""
        values = self._encoded(X)
        with self._team() as team:
            return self.ensemble_.contributions(values, team)

    def plot_tree_weights(self) -> "Figure":
        ledger = self.ledger_
        columns = {"when added": "first_weight", "at the end": "final_weight"}
        return plot_lines(
            {name: (ledger["round"], ledger[column]) for name, column in columns.items()},
            "tree",
            "weight",
            log="y",
        )

    def plot_tree_contributions(self, X: Any) -> "Figure":
        sizes = self.tree_contributions(X)
        return plot_lines(
            {"": (np.arange(1, len(sizes) + 1), sizes)},
            "tree",
            "root mean square contribution",
            baseline=0,
        )


@dataclass(eq=False, repr=False)
class DartRegressor(Regressor, _Dart):
    """Boosting with dropout (DART). docs/dart.md describes all the settings.

    `predict(X, n_rounds=k)` restores any round exactly.

    Args:
        n_estimators: The number of rounds. "auto" chooses it by purged cross-validation.
        normalization: How a round reweights the trees: "paper", "xgboost-tree", "xgboost-forest"
            or "lightgbm".
        learning_rate: 0.1 if unset. "paper" has none.
        max_depth: The most splits between a tree's root and a leaf.
        drop_rate: Each tree's chance of being omitted from a round.
        skip_drop: A round's chance of omitting none.
        max_drop: The most trees that a round omits.
        one_drop: Whether to omit one tree where the draw gave none. None does so under "paper".
        sample_type: "uniform", or "weighted" to omit trees in proportion to their weights.
        reg_lambda: The penalty on the squares of the leaves, in units of weight.
        min_samples_leaf: The fewest rows in a leaf.
        cv: A number of purged folds, a splitter, or a list of splits.
        horizon: The labels' length in dates. None reads it from the spans in `times`.
        n_jobs: The threads to use; -1 is all. Results do not depend on it.
        random_state: The seed for whatever is drawn at random.
    """

    _saved_as = "DartRegressor"


@dataclass(eq=False, repr=False)
class DartClassifier(Classifier, _Dart):
    """`DartRegressor` with the logistic loss, for two classes."""

    _saved_as = "DartClassifier"
