"""The tables that the terminal, the page and a notebook all show."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import polars as pl

from quantboost.report.results import Results

LUCK = "Not distinguishable from luck"
_NOTHING = "–"
_CLEAR_ALPHA_T = 1.645


class Answer(NamedTuple):
    tone: str  # "good", "bad" or "neutral"
    text: str
    detail: str = ""


def number(value: float | None, style: str = ".2f") -> str:
    if value is None:
        return _NOTHING
    text = format(value, style)
    return text.removeprefix("-") if not text.strip("-0.%") else text


def _p(value: float | None) -> str:
    return "< 0.001" if value is not None and value < 0.001 else number(value, ".3f")


def _with_error(result: Mapping[str, Any], key: str, style: str) -> str:
    error = result.get(f"{key}_se")
    return number(result[key], style) + (f" ± {number(error, style)}" if error else "")


def does_it_predict(results: Results, model: str) -> Answer:
    result = results.forecast[model]
    if results.summary["study"]["models"][model]["kind"] == "mean":
        return Answer("neutral", "The baseline", "It forecasts the training mean.")
    if result["too_short"]:
        return Answer(
            "neutral", "Too few dates to tell", f"Only {result['dates']:,} dates have a label."
        )
    figures = f"R² {number(result['r2'], '.2%')}" + (
        f", rank IC {number(result['rank_ic'], '.3f')}" if result["rank_ic"] is not None else ""
    )
    if not result["predicts"]:
        return Answer("bad", LUCK, f"{figures}.")
    proof = "Yes" if result["lowers_loss"] else "Yes, in ranking only"
    return Answer(
        "good",
        proof,
        f"{figures}; p {'' if result['p_value'] < 0.001 else '= '}{_p(result['p_value'])}.",
    )


def does_it_earn(results: Results, model: str) -> Answer:
    result = results.trading.get(model)
    if result is None or not result["turnover"]:
        return Answer(
            "neutral",
            "Not traded",
            "The study has no strategy." if result is None else "It never takes a position.",
        )
    net = result["net"]
    detail = (
        f"Net {number(net['annual_return'], '.1%')} a year, Sharpe {number(net['sharpe'])} "
        f"(gross {number(result['gross']['sharpe'])})."
    )
    if result["earns"] and net["annual_return"] > 0:
        if (net["beta"] or 0) > 0 and (net["alpha_t"] or 0) < _CLEAR_ALPHA_T:
            alpha = f"Its alpha of {number(net['alpha'], '.1%')} a year could be luck."
            return Answer("neutral", "Yes, but from market exposure", f"{detail} {alpha}")
        return Answer("good", "Yes", detail)
    if result["ruined"] or (net["sharpe"] or 0) <= 0 or net["annual_return"] <= 0:
        return Answer("bad", "No, it is ruined" if result["ruined"] else "No, it loses", detail)
    return Answer("bad", LUCK, detail)


def did_the_audit_pass(results: Results) -> Answer:
    checks = results.audit["checks"]
    open_checks = [check["check"] for check in checks if check["verdict"] != "pass"]
    if not open_checks:
        return Answer("good", "Yes", f"All {len(checks)} checks passed.")
    return Answer(
        "neutral",
        "Inconclusive",
        f"{len(checks) - len(open_checks)} of {len(checks)} checks passed. Open: "
        f"{', '.join(open_checks)}.",
    )


def _by_model(results: Mapping[str, Any], rows: Mapping[str, Callable[[Any], str]]) -> pl.DataFrame:
    columns = {model: [cell(result) for cell in rows.values()] for model, result in results.items()}
    return pl.DataFrame({" ": list(rows), **columns})


def forecast_table(results: Results) -> pl.DataFrame:
    rows: dict[str, Callable[[Any], str]] = {
        "Mean squared error": lambda r: number(r["mse"], ".5g"),
        "Mean absolute error": lambda r: number(r["mae"], ".5g"),
        "R² against the training mean": lambda r: _with_error(r, "r2", ".2%"),
        "R² against zero": lambda r: _with_error(r, "r2_zero", ".2%"),
        "Rank IC": lambda r: _with_error(r, "rank_ic", ".3f"),
        "p-value of skill": lambda r: _p(r["p_value"]),
    }
    if any("log_loss" in result for result in results.forecast.values()):
        rows = {"Log loss": lambda r: _with_error(r, "log_loss", ".4f"), **rows}
        del rows["R² against zero"]
    return _by_model(results.forecast, rows)


def _interval(result: Mapping[str, Any]) -> str:
    low, high = result["net"]["sharpe_interval"]
    return _NOTHING if low is None else f"{number(low)} to {number(high)}"


def trading_table(results: Results) -> pl.DataFrame:
    return _by_model(
        results.trading,
        {
            "Return a year, gross": lambda r: number(r["gross"]["annual_return"], ".1%"),
            "Costs a year": lambda r: number(sum(r["annual_costs"].values()), ".1%"),
            "Return a year, net": lambda r: number(r["net"]["annual_return"], ".1%"),
            "Sharpe ratio, gross": lambda r: number(r["gross"]["sharpe"]),
            "Sharpe ratio, net": lambda r: number(r["net"]["sharpe"]),
            "Its 95% interval": _interval,
            "Worst drawdown, net": lambda r: number(r["net"]["max_drawdown"], ".0%"),
            "Turnover a year": lambda r: f"{r['turnover']:.1f}×",
            "Break-even cost, bp": lambda r: number(r["break_even_bps"], ".1f"),
        },
    )


def _traded(results: Results) -> dict[str, Any]:
    return {model: result for model, result in results.trading.items() if result["turnover"]}


def _risk_table(results: Results) -> pl.DataFrame:
    def both(key: str, style: str) -> Callable[[Any], str]:
        return lambda r: f"{number(r['net'][key], style)} ({number(r['gross'][key], style)})"

    return _by_model(
        _traded(results),
        {
            "Volatility": both("volatility", ".1%"),
            "Sortino ratio": both("sortino", ".2f"),
            "Alpha a year": both("alpha", ".1%"),
            "Beta": both("beta", ".2f"),
            "Long plus short": lambda r: number(r["gross_exposure"], ".0%"),
            "Long less short": lambda r: number(r["net_exposure"], ".0%"),
            "Orders unfilled, in money": lambda r: number(r["unfilled"], ",.0f"),
        },
    )


def _luck_table(results: Results) -> pl.DataFrame:
    return _by_model(
        _traded(results),
        {
            "Trials seen in this folder": lambda r: str(r["trials"]),
            "Probabilistic Sharpe": lambda r: number(r["probabilistic_sharpe"], ".0%"),
            "Deflated Sharpe": lambda r: number(r["deflated_sharpe"], ".0%"),
            "Probability of overfitting": lambda r: number(r["overfitting_probability"], ".0%"),
        },
    )


def _comparison_table(results: Results) -> pl.DataFrame:
    models = list(results.forecast)
    columns = {
        other: [
            number(results.forecast[model]["versus"].get(other, {}).get("t"), ".1f")
            for model in models
        ]
        for other in models
    }
    return pl.DataFrame({" ": models, **columns})


def _paths_table(results: Results) -> pl.DataFrame:
    def spread(key: str, style: str) -> Callable[[Any], str]:
        def cell(result: Any) -> str:
            values = [value for value in result[key] if value is not None]
            return (
                f"{number(min(values), style)} to {number(max(values), style)}"
                if values
                else _NOTHING
            )

        return cell

    return _by_model(
        results.summary["paths"],
        {"Rank IC": spread("rank_ic", ".3f"), "Sharpe ratio, net": spread("sharpe", ".2f")},
    )


def _refit_table(results: Results) -> pl.DataFrame:
    refits = results.summary["refits"]
    columns = {
        "Tested from ": [str(refit["test_from"]) for refit in refits],
        "Trained to ": [str(refit["train_to"]) for refit in refits],
        "Rows ": [f"{refit['rows']:,}" for refit in refits],
    }
    for (model,), chosen in results.trials.filter("chosen").group_by("model", maintain_order=True):
        settings = map(json.loads, chosen["settings"])
        columns[str(model)] = [
            ", ".join(
                f"{value} trees" if name == "n_estimators" else f"{name} {value}"
                for name, value in each.items()
            )
            for each in settings
        ]
    return pl.DataFrame(columns)


def period_returns(ledger: pl.DataFrame, every: str) -> pl.DataFrame:
    return ledger.group_by(pl.col("time").dt.truncate(every), maintain_order=True).agg(
        (pl.col("net_return") + 1).product() - 1
    )


def _monthly_table(ledger: pl.DataFrame) -> pl.DataFrame:
    months = {
        (time.year, time.month): value for time, value in period_returns(ledger, "1mo").iter_rows()
    }
    years = {time.year: value for time, value in period_returns(ledger, "1y").iter_rows()}
    names = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
    columns = {
        name: [number(months.get((year, k)), ".1%") for year in years]
        for k, name in enumerate(names, start=1)
    }
    return pl.DataFrame(
        {
            " ": list(map(str, years)),
            **columns,
            "Year": [number(value, ".1%") for value in years.values()],
        }
    )


def all_tables(results: Results) -> dict[str, pl.DataFrame]:
    tables = {"forecast": forecast_table(results), "refits": _refit_table(results)}
    if len(results.forecast) > 1:
        tables["comparison"] = _comparison_table(results)
    if results.trading:
        tables["trading"] = trading_table(results)
    if _traded(results):
        tables |= {"risk": _risk_table(results), "luck": _luck_table(results)}
    if results.summary["paths"]:
        tables["paths"] = _paths_table(results)
    for model in _traded(results):
        if (ledger := results.ledger(model))["time"].dtype.is_temporal():
            tables[f"monthly: {model}"] = _monthly_table(ledger)
    return tables
