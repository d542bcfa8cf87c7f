"""The starter study."""

from importlib import resources
from pathlib import Path

from quantboost.errors import InputError
from quantboost.panel.samples import synthetic_market


def write_starter(folder: Path, strength: float, n_assets: int, n_dates: int, seed: int) -> Path:
    study, prices = folder / "study.toml", folder / "market.csv"
    for path in (study, prices):
        if path.exists():
            raise InputError(f"{path} exists already, and was left alone. Choose another folder.")
    if n_dates < 300 or seed < 0:
        raise InputError(
            "The starter study needs --dates of at least 300, and a seed of at least 0."
        )
    market = synthetic_market(n_assets, n_dates, strength, seed).rename(
        {"entity": "ticker", "time": "date"}
    )
    first_test = market["date"].unique().sort()[n_dates // 2]
    folder.mkdir(parents=True, exist_ok=True)
    market.write_csv(prices, float_precision=6)
    template = (resources.files("quantboost.cli") / "starter.toml").read_text("utf-8")
    study.write_text(template.replace("FIRST_TEST", str(first_test)), "utf-8")
    return study
