"""Same-date transforms. Missing values take no part."""

import polars as pl


def centred_rank(value: pl.Expr) -> pl.Expr:
    return ((value.rank() - 0.5) / value.count() - 0.5).over("time")


def zscore(value: pl.Expr) -> pl.Expr:
    return (
        pl.when(value.std() > 0)
        .then((value - value.mean()) / value.std())
        .otherwise(value * 0)
        .over("time")
    )


def winsorize(value: pl.Expr, share: float) -> pl.Expr:
    return value.clip(value.quantile(share, "linear"), value.quantile(1 - share, "linear")).over(
        "time"
    )


def neutralize(value: pl.Expr, group: str) -> pl.Expr:
    return value - value.mean().over("time", group)
