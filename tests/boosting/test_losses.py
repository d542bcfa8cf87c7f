"""Each loss's class agrees with its formula."""

import numpy as np
import pytest
from scipy.special import expit

from quantboost.boosting.losses import HuberLoss, LogisticLoss, SquaredLoss
from quantboost.kernels.team import Team

RNG = np.random.default_rng(0)
SCORES = RNG.standard_normal(500).astype(np.float32)
WEIGHTS = RNG.uniform(0.5, 2, 500).astype(np.float32)
NUMBERS = RNG.standard_t(3, 500).astype(np.float32)
LABELS = (NUMBERS > 0).astype(np.float32)
START = 0.3

ERRORS = NUMBERS - SCORES
SIZES = np.abs(ERRORS)
BEND = 1.5 * 1.4826 * np.median(SIZES)
CHANCES = expit(SCORES + START)


@pytest.mark.parametrize(
    ("loss", "target", "row_losses", "downhill"),
    [
        (SquaredLoss(), NUMBERS, ERRORS**2, ERRORS),
        (
            HuberLoss(1.5),
            NUMBERS,
            np.where(SIZES < 1.5, SIZES**2, 1.5 * (2 * SIZES - 1.5)),
            ERRORS.clip(-BEND, BEND),
        ),
        (LogisticLoss(), LABELS, -np.log(np.where(LABELS, CHANCES, 1 - CHANCES)), LABELS - CHANCES),
    ],
)
def test_the_loss_and_its_gradient(loss, target, row_losses, downhill):
    total, _ = loss.moments(target, SCORES, WEIGHTS, START)
    assert total == pytest.approx(WEIGHTS @ row_losses, rel=1e-4)
    gradient, hessian = np.empty((2, 500), np.float32)
    loss.derivatives(Team(), target, SCORES, WEIGHTS, START, gradient, hessian)
    np.testing.assert_allclose(gradient, WEIGHTS * downhill, atol=1e-4)
    assert (hessian > 0).all()
