"""Long jobs end when their caller is interrupted, or no longer waits for them."""

import itertools
import signal
import threading
from concurrent.futures import CancelledError
from dataclasses import replace

import joblib
import numpy as np
import pytest
from sklearn.linear_model import Ridge

import quantboost as qb
from quantboost.boosting import binning
from quantboost.boosting.dropout import Ledger
from quantboost.kernels import team
from quantboost.kernels.stopping import Pool

HANG_SECONDS = 60
BOOSTERS = [qb.SmoothBoostRegressor, qb.DartRegressor]
X, Y, _ = qb.simulate("friedman", 20_000, 0)
TIMES = np.arange(len(Y))


@pytest.fixture(autouse=True)
def no_thread_is_left(monkeypatch):
    monkeypatch.setattr(team, "_cores", lambda: 3)
    for kind in BOOSTERS:  # compile first, as that cannot be interrupted
        kind(max_estimators=3).fit(X[:300], Y[:300]).predict(X[:300])
    before = set(threading.enumerate())
    yield
    for thread in set(threading.enumerate()) - before:
        thread.join(HANG_SECONDS)
        assert not thread.is_alive()


def long_fit(kind):
    return lambda: kind(100_000).fit(X, Y)


def long_search(kind):
    return lambda: qb.PurgedSearchCV(kind(100_000), cv=4).fit(X, Y, TIMES)


def long_forecast(kind):
    """One block of rows, and so many trees that it would take minutes."""
    model = kind(1).fit(X[:, :1], Y)
    forest = model.ensemble_.forest
    by_tree = {"features", "gates", "table_of", "coefficients", "splits", "values"}
    count = 100_000
    arrays = {name: getattr(forest, name).repeat(count, 0) for name in by_tree & set(vars(forest))}
    ledger = Ledger(model.ensemble_.ledger.rounds * count)
    model.ensemble_ = replace(model.ensemble_, forest=replace(forest, **arrays), ledger=ledger)
    model.n_estimators_ = count
    return lambda: model.predict(np.zeros((2_000_000, 1)))


def after_some_kernels(monkeypatch, action):
    """Call `action` once, from whichever thread runs the job's tenth kernel."""
    calls = itertools.count(1)
    run = team.Team.run

    def counting(self, *args):
        if next(calls) == 10:
            action()
        run(self, *args)

    monkeypatch.setattr(team.Team, "run", counting)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("kind", BOOSTERS)
@pytest.mark.parametrize("make_job", [long_fit, long_search, long_forecast])
def test_ctrl_c_ends_a_job(make_job, kind, monkeypatch):
    job = make_job(kind)
    main = threading.get_ident()
    after_some_kernels(monkeypatch, lambda: signal.pthread_kill(main, signal.SIGINT))
    # A process that was started in the background inherits an order to ignore the signal.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            job()
    finally:
        signal.signal(signal.SIGINT, handler)


@pytest.mark.parametrize("kind", BOOSTERS)
@pytest.mark.parametrize("make_job", [long_fit, long_search, long_forecast])
def test_closing_a_pool_ends_a_job_within_it(make_job, kind, monkeypatch):
    job = make_job(kind)
    under_way = threading.Event()
    after_some_kernels(monkeypatch, under_way.set)
    with Pool(1) as pool:
        future = pool.submit(job)
        assert under_way.wait(HANG_SECONDS)
    assert isinstance(future.exception(), CancelledError)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_closing_a_pool_ends_a_search_of_any_estimator(n_jobs):
    under_way = threading.Event()

    class Announcing(Ridge):
        def fit(self, X, y):
            under_way.set()
            return super().fit(X, y)

    def job():
        search = qb.PurgedSearchCV(Announcing(), {"alpha": range(1, 500)}, n_jobs=n_jobs)
        with joblib.parallel_config("threading"):
            search.fit(X, Y, TIMES)

    with Pool(1) as pool:
        future = pool.submit(job)
        assert under_way.wait(HANG_SECONDS)
    assert isinstance(future.exception(), CancelledError)


@pytest.mark.parametrize("kind", BOOSTERS)
@pytest.mark.parametrize("interrupted_call", range(8))
def test_helpers_finish_a_kernel_that_the_caller_never_enters(kind, interrupted_call, monkeypatch):
    calls = itertools.count()
    run = team.Team.run

    def interrupting(self, kernel, work, *args):
        is_chosen = next(calls) == interrupted_call

        def enter(seat, *args):
            if is_chosen and seat.number == 0:
                raise KeyboardInterrupt
            kernel(seat, *args)

        run(self, enter, 1e9, *args)

    monkeypatch.setattr(team.Team, "run", interrupting)
    with pytest.raises(KeyboardInterrupt):
        kind(10).fit(X, Y)


@pytest.mark.parametrize("has_started", [False, True])
def test_an_interrupt_while_a_helper_starts(has_started, monkeypatch):
    start = threading.Thread.start

    def interrupted(thread):
        if has_started:
            start(thread)
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    values = X.T.astype(np.float32, order="C")
    edges = np.zeros((len(values), 32), np.float32)
    with pytest.raises(KeyboardInterrupt), team.Team(2) as threads:
        binning.encode(values, TIMES.astype(np.uint32), edges, threads)


@pytest.mark.parametrize(
    "model",
    [
        qb.SmoothBoostRegressor(12),
        qb.DartRegressor(12),
        qb.DartRegressor(12, base_learner="smooth"),
    ],
)
def test_cutting_work_into_short_calls_changes_no_result(model, monkeypatch):
    def outcome():
        model.fit(X[:3000], Y[:3000])
        is_smooth = model.ensemble_.forest.kind == "smooth"
        return model.predict(X), model.marginal_effects(X[:500]) if is_smooth else None

    expected = outcome()
    monkeypatch.setattr(team, "_WORK_PER_CALL", 1)
    np.testing.assert_equal(outcome(), expected)
