import json
from pathlib import Path

import quantboost as qb
from quantboost.study.schemas import schemas

FOLDER = Path(__file__).parents[2] / "data_schemas"


def test_the_files_are_current():
    """If not: python -m quantboost.study.schemas data_schemas"""
    assert {path.stem: json.loads(path.read_text()) for path in FOLDER.glob("*.json")} == schemas()


def test_they_describe_the_tables_that_a_run_writes(results):
    tables, store = results.summary["data"]["stores"], results.folder / "store"
    written = {
        "predictions": results.predictions,
        "trials": results.trials,
        "ledger": results.ledger("ols"),
        "labels": qb.LabelStore(store).read(tables["labels"]["table"]).drop("label"),
        "features": qb.FeatureStore(store)
        .read(tables["features"]["table"])
        .drop(results.summary["study"]["features"]),
    }
    for name, frame in written.items():
        assert set(frame.columns) == set(schemas()[name]["properties"])
