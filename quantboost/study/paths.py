"""The spread of results over combinatorial backtest paths."""

from typing import Any

from quantboost.cv.splitters import CombinatorialPurgedKFold
from quantboost.forecast.ranking import rank_correlations
from quantboost.stats.means import mean_test
from quantboost.study.fitting import Task
from quantboost.study.models import predict
from quantboost.study.session import Session, Workers
from quantboost.study.spec import Paths
from quantboost.trading.performance import sharpe


def run_paths(session: Session, plan: Paths, workers: Workers) -> dict[str, dict[str, list[float]]]:
    """By model, each path's rank IC and net Sharpe ratio. Training uses later data too."""
    study, design = session.study, session.design
    embargo = next(iter(session.learners.values())).embargo
    span = study.label.reach(study.lag) + study.label.delay
    splitter = CombinatorialPurgedKFold(plan.n_splits, plan.n_test_splits, span, embargo)
    splits = list(splitter.split(None, groups=design.dates))
    label, results = session.rows["label"].to_numpy(), {}
    for name, learner in session.learners.items():
        tasks = [
            Task(f"models.{name}, on a combinatorial split", learner, train[train < len(design.y)])
            for train, _ in splits
        ]
        fits = workers.fit(tasks, design, f"Paths of {name}")
        forecasts = [
            predict(fit.model, design, test) for fit, (_, test) in zip(fits, splits, strict=True)
        ]
        result: dict[str, list[Any]] = {"rank_ic": [], "sharpe": []}
        for path in splitter.path_predictions(forecasts, design.dates):
            result["rank_ic"].append(mean_test(rank_correlations(design.dates, path, label)).mean)
            if session.desk:
                backtest = session.desk.trade(
                    session.rows.with_columns(prediction=path), session.is_probability
                )
                result["sharpe"].append(sharpe(backtest.excess_returns(), backtest.calendar))
        results[name] = result
    return results
