import shutil

import pytest

import quantboost as qb


@pytest.fixture(scope="package")
def two_runs(study, tmp_path_factory):
    """A folder whose runs, "a" and "b", have one model in common and other refits."""
    folder = tmp_path_factory.mktemp("two_runs")
    linear = {"kind": "linear"}
    qb.run_study(study(models={"ols": linear, "mean": {"kind": "mean"}}), folder, name="a")
    later = study(
        models={"ols": linear, "trees": {"kind": "dart", "n_estimators": 20}},
        walk_forward={"first_test": "2016-06-01", "refit_every": 200},
        costs={"half_spread_bps": 40},
    )
    qb.run_study(later, folder, name="b")
    return folder


@pytest.fixture
def folder(two_runs, tmp_path):
    return shutil.copytree(two_runs, tmp_path / "out", symlinks=True)


@pytest.fixture
def rerun(study):
    def run(folder, **options):
        return qb.run_study(study(models={"ols": {"kind": "linear"}}), folder, **options)

    return run
