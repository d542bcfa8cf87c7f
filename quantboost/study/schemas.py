"""JSON Schemas of the study file, of results.json and of a row of each table.

`python -m quantboost.study.schemas FOLDER` writes them.
"""

import datetime as dt
import json
import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, create_model

from quantboost.runs.record import RunRecord
from quantboost.study.spec import Study
from quantboost.trading.simulator import LEDGER

_TIME: Any = dt.date | dt.datetime | int
_NUMBER: Any = float | None
_KEYS = {"entity": str, "time": _TIME}
_ANY_ENTITY = {"entity": (str | None, None), "time": _TIME}

# The description, whether further columns of values are allowed, and the columns.
TABLES: dict[str, tuple[str, bool, dict[str, Any]]] = {
    "features": ("A revision in a feature store.", True, {**_ANY_ENTITY, "known_at": _TIME}),
    "labels": ("A label in a label store.", True, {**_ANY_ENTITY, "end": _TIME, "known_at": _TIME}),
    "universe": ("A membership spell.", True, {"entity": str, "start": _TIME, "end": _TIME | None}),
    "actions": (
        "A split, a dividend or a corrected price.",
        False,
        {
            **_KEYS,
            **dict.fromkeys(("split", "dividend", "price"), (_NUMBER, None)),
            "note": (str | None, None),
        },
    ),
    "predictions": (
        "An out-of-sample forecast.",
        False,
        {**_KEYS, "model": str, "prediction": float, "label": _NUMBER},
    ),
    "ledger": ("A date of a backtest.", False, {"time": _TIME, **dict.fromkeys(LEDGER, float)}),
    "trials": (
        "A setting tried at a refit.",
        False,
        {
            "model": str,
            "time": _TIME,
            "settings": str,
            "loss": float,
            "standard_error": _NUMBER,
            "fold_losses": list[float],
            "chosen": bool,
            "versions": str,
        },
    ),
}


def schemas() -> dict[str, dict[str, Any]]:
    """Each schema, by the name of its file."""
    models: dict[str, type[BaseModel]] = {
        name: create_model(
            name,
            __doc__=about,
            __config__=ConfigDict(extra="allow" if is_open else "forbid"),
            **columns,
        )
        for name, (about, is_open, columns) in TABLES.items()
    }
    models = {"study": Study, "results": RunRecord, **models}
    return {name: model.model_json_schema() for name, model in models.items()}


if __name__ == "__main__":
    for name, schema in schemas().items():
        Path(sys.argv[1], f"{name}.json").write_text(json.dumps(schema, indent=1) + "\n")
