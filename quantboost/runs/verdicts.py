"""The three answers. They are decided here, once, and everything else only shows them."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from quantboost.runs.record import (
    Audit,
    ForecastResult,
    ModelVerdicts,
    TradingResult,
    Verdict,
    Verdicts,
)
from quantboost.wording import number, p_value

_YES = "Yes"
_LUCK = "Not distinguishable from luck"
_CLEAR_ALPHA_T = 1.645  # one-sided, at 5%


class Decided(NamedTuple):
    """The verdicts, and the results whose `predicts` and `earns` agree with them."""

    verdicts: Verdicts
    forecast: dict[str, ForecastResult]
    trading: dict[str, TradingResult]


def decide(
    forecast: Mapping[str, ForecastResult],
    trading: Mapping[str, TradingResult],
    audit: Audit,
    baselines: Collection[str],
) -> Decided:
    """Answer the three questions for every model.

    Args:
        forecast: By model. Here `predicts` says only that the test of skill was passed.
        trading: By model. Here `earns` says only that the tests against luck were passed.
        audit: The run's audits.
        baselines: The models that make no claim to predict.
    """
    models = {
        name: ModelVerdicts(
            predicts=_BASELINE if name in baselines else _does_it_predict(result),
            earns=_does_it_earn(trading.get(name)),
        )
        for name, result in forecast.items()
    }
    return Decided(
        Verdicts(models=models, audit=_did_the_audit_pass(audit)),
        {
            name: result.model_copy(update={"predicts": models[name].predicts.is_plain_yes})
            for name, result in forecast.items()
        },
        {
            name: result.model_copy(update={"earns": models[name].earns.is_plain_yes})
            for name, result in trading.items()
        },
    )


_BASELINE = Verdict(
    outcome="undecided", answer="The baseline", reason="It forecasts the training mean."
)


def _does_it_predict(result: ForecastResult) -> Verdict:
    if result.too_short:
        reason = f"Only {result.dates:,} dates have a label."
        return Verdict(outcome="undecided", answer="Too few dates to tell", reason=reason)
    figures = f"R² {number(result.r2, '.2%')}"
    if result.rank_ic is not None:
        figures += f", rank IC {number(result.rank_ic, '.3f')}"
    if not result.predicts:
        return Verdict(outcome="no", answer=_LUCK, reason=f"{figures}.")
    reason = f"{figures}; p = {p_value(result.p_value)}.".replace("= <", "<")
    if not result.lowers_loss:
        return Verdict(outcome="qualified", answer="Yes, in ranking only", reason=reason)
    return Verdict(outcome="yes", answer=_YES, reason=reason)


def _does_it_earn(result: TradingResult | None) -> Verdict:
    if result is None or not result.turnover:
        reason = "The study has no strategy." if result is None else "It never takes a position."
        return Verdict(outcome="undecided", answer="Not traded", reason=reason)
    net = result.net
    reason = (
        f"Net {number(net.annual_return, '.1%')} a year, Sharpe {number(net.sharpe)} "
        f"(gross {number(result.gross.sharpe)})."
    )
    if result.ruined:
        return Verdict(outcome="no", answer="No, it is ruined", reason=reason)
    if (net.sharpe or 0) <= 0 or (net.annual_return or 0) <= 0:
        return Verdict(outcome="no", answer="No, it loses", reason=reason)
    if not result.earns:
        return Verdict(outcome="no", answer=_LUCK, reason=reason)
    if (net.beta or 0) > 0 and (net.alpha_t or 0) < _CLEAR_ALPHA_T:
        reason += f" Its alpha of {number(net.alpha, '.1%')} a year could be luck."
        return Verdict(outcome="qualified", answer="Yes, but from market exposure", reason=reason)
    return Verdict(outcome="yes", answer=_YES, reason=reason)


def _did_the_audit_pass(audit: Audit) -> Verdict:
    total = len(audit.checks)
    still_open = [check.check for check in audit.checks if check.verdict != "pass"]
    if not still_open:
        return Verdict(outcome="yes", answer=_YES, reason=f"All {total} checks passed.")
    reason = f"{total - len(still_open)} of {total} checks passed. Open: {', '.join(still_open)}."
    return Verdict(outcome="undecided", answer="Inconclusive", reason=reason)
