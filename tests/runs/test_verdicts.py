import pytest

from quantboost.runs.verdicts import decide


def decided(results, forecast=None, trading=None, net=None):
    record = results.record
    traded = record.trading["smooth"]
    traded = traded.model_copy(update={"net": traded.net.model_copy(update=net), **(trading or {})})
    scores = record.forecast["smooth"].model_copy(update=forecast)
    return decide({"m": scores}, {"m": traded}, record.audit, [])


@pytest.mark.parametrize(
    ("change", "answer"),
    [
        ({"predicts": True, "lowers_loss": True}, "Yes"),
        ({"predicts": True, "lowers_loss": False}, "Yes, in ranking only"),
        ({"predicts": False}, "Not distinguishable from luck"),
        ({"too_short": True}, "Too few dates to tell"),
    ],
)
def test_predicts_is_true_for_a_plain_yes_alone(results, change, answer):
    found = decided(results, forecast=change)
    assert found.verdicts.models["m"].predicts.answer == answer
    assert found.forecast["m"].predicts == (answer == "Yes")


@pytest.mark.parametrize(
    ("trading", "net", "answer"),
    [
        ({}, {}, "Yes"),
        ({}, {"beta": 0.9, "alpha_t": 1.0}, "Yes, but from market exposure"),
        ({}, {"annual_return": -0.01}, "No, it loses"),
        ({"ruined": True}, {}, "No, it is ruined"),
        ({"earns": False}, {}, "Not distinguishable from luck"),
        ({"turnover": 0}, {}, "Not traded"),
    ],
)
def test_earns_is_true_for_a_plain_yes_alone(results, trading, net, answer):
    found = decided(results, trading=trading, net=net)
    assert found.verdicts.models["m"].earns.answer == answer
    assert found.trading["m"].earns == (answer == "Yes")
