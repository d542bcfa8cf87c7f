"""What a fitted booster has learned: importance, partial and marginal effects, and their plots."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from quantboost.boosting.ensemble import Differentiable
from quantboost.boosting.estimator import Booster
from quantboost.errors import InputError
from quantboost.kernels.team import Team
from quantboost.plots.charts import plot_bars, plot_effect, plot_lines
from quantboost.reading.arrays import require_same_order
from quantboost.reading.frames import collected, series_of
from quantboost.reading.from_pandas import is_pandas

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Feature = int | str
_BY_LEVELS = {"low": 2, "middle": 10, "high": 18}  # the 10th, 50th and 90th percentiles
_MEDIAN = _BY_LEVELS["middle"]
_GRID_POINTS = 101
_MOST_CURVES = 6


class Interpretable(Booster):
    """Effects are on the forecast, which for a classifier is the probability of `classes_[1]`."""

    def _as_numbers(self, y: Any) -> np.ndarray:
        """New labels in the coding of the fit."""
        raise NotImplementedError

    @property
    def feature_importances_(self) -> np.ndarray:
        """The square root of each feature's summed rise in mean squared fit, adding up to one."""
        check_is_fitted(self, "ensemble_")
        return self.ensemble_.importance(self.n_features_in_)

    def marginal_effects(self, X: Any) -> Any:
        """The exact derivative of the forecast by each feature, in the shape of X.

        Hard gates, categories and missing values have no slope, and add zero.
        """
        X = collected(X)
        slopes = self._each_block(X, self._slopes)
        if isinstance(X, pl.DataFrame):
            return pl.DataFrame(slopes, schema=X.columns, orient="row")
        return type(X)(slopes, index=X.index, columns=X.columns) if is_pandas(X) else slopes

    def _slopes(self, values: np.ndarray, team: Team) -> np.ndarray:
        ensemble = self.ensemble_
        if not isinstance(ensemble.forest, Differentiable):
            raise InputError(
                "Histogram trees are steps, and have no marginal effects. "
                "Use partial_effect, or base_learner='smooth'."
            )
        slopes = ensemble.forest.gradient(values, ensemble.weights, team)
        slopes = self._loss().forecast_slopes(
            slopes, lambda: ensemble.raw(values, self.n_estimators_, team)
        )
        return slopes.T * (ensemble.scale * self.schema_.scales)

    def _forecast(self, values: np.ndarray, team: Team) -> np.ndarray:
        return self._loss().forecast(self.ensemble_.raw(values, self.n_estimators_, team))

    def partial_effect(
        self,
        feature: Feature,
        values: Sequence[Any] | None = None,
        at: Mapping[Feature, Any] | None = None,
        by: Feature | None = None,
    ) -> pl.DataFrame:
        """The forecast as one feature moves over `values`, and for smooth trees its `slope`.

        The other features are held where `at` says, or else at their median or commonest category.
        `values` defaults to the middle 90% of the training data. With `by`, there is a curve for a
        low, a middle and a high value of that feature, or for each of its first categories.
        """
        check_is_fitted(self, "ensemble_")
        schema = self.schema_
        moving = schema.position(feature)
        held = self.quantiles_[:, _MEDIAN].copy()
        for other, value in (at or {}).items():
            held[schema.position(other)] = schema.encode_values(schema.position(other), [value])[0]
        if values is None:
            span = np.linspace(
                self.quantiles_[moving, 1], self.quantiles_[moving, -2], _GRID_POINTS
            )
            values = schema.categories.get(moving) or list(schema.decode(moving, span))
        values = series_of(values, "values").to_list()
        grid = np.repeat(held[:, None], len(values), axis=1)
        grid[moving] = schema.encode_values(moving, values)
        columns: dict[str, list[Any]] = defaultdict(list)
        for name, level in self._levels(by).items():
            if by is not None:
                grid[schema.position(by)] = level
            columns["curve"] += [name] * len(values)
            columns["value"] += list(values)
            columns["forecast"] += self._forecast(grid, Team()).tolist()
            if isinstance(self.ensemble_.forest, Differentiable):
                columns["slope"] += self._slopes(grid, Team())[:, moving].tolist()
        # Joining a frame for each curve would need polars' threads, which a fork leaves behind.
        return pl.DataFrame(columns)

    def _levels(self, by: Feature | None) -> dict[str, float]:
        if by is None:
            return {"": np.nan}
        schema = self.schema_
        position = schema.position(by)
        label = schema.labels[position]
        if position in schema.categories:
            return {
                f"{label} {level}": code
                for code, level in enumerate(schema.categories[position][:_MOST_CURVES])
            }
        levels = {name: self.quantiles_[position, column] for name, column in _BY_LEVELS.items()}
        return {
            f"{name} {label} ({schema.decode(position, level):.3g})": level
            for name, level in levels.items()
        }

    def plot_partial_effect(self, feature: Feature, **held: Any) -> "Figure":
        """Draw `partial_effect`, which takes the same arguments."""
        label = self.schema_.labels[self.schema_.position(feature)]
        return plot_effect(self.partial_effect(feature, **held), label, "forecast")

    def plot_marginal_effect(self, feature: Feature, **held: Any) -> "Figure":
        """Draw the slope of `partial_effect`, which takes the same arguments."""
        self._slopes(self.quantiles_[:, :1].copy(), Team())  # refuses histogram trees
        label = self.schema_.labels[self.schema_.position(feature)]
        return plot_effect(self.partial_effect(feature, **held), label, "slope")

    def plot_importance(self, most: int = 15) -> "Figure":
        shares = self.feature_importances_
        top = np.argsort(-shares, kind="stable")[:most]
        return plot_bars(
            [self.schema_.labels[i] for i in top], {"": shares[top]}, "share of importance"
        )

    def plot_staged(self, X: Any = None, y: Any = None) -> "Figure":
        """Draw the loss by round: on the data given, and on any validation folds."""
        check_is_fitted(self, "ensemble_")
        curves = {}
        if self.validation_loss_ is not None:
            curves["validation"] = np.arange(len(self.validation_loss_)), self.validation_loss_
        if X is not None:
            loss = self._loss()
            ensemble = self.ensemble_
            require_same_order(X=X, y=y)
            target = self._as_numbers(y)
            losses = [
                loss.mean(target, raw, ensemble.start, ensemble.scale)
                for raw in self._staged_raw(X)
            ]
            curves["data given"] = np.arange(1, len(losses) + 1), np.array(losses)
        if not curves:
            raise InputError("This fit had no validation folds. Pass X and y to draw their loss.")
        return plot_lines(curves, "round", "loss")
