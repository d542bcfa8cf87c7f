"""A study's features and labels in the results folder's store, rebuilt when damaged."""

import contextlib
import json
from pathlib import Path
from typing import NamedTuple

import polars as pl

from quantboost import identity
from quantboost.files import is_temporary, write_file, writing
from quantboost.runs.record import StoredTable
from quantboost.store.features import FeatureStore
from quantboost.store.labels import LabelStore

_CHECKSUMS = "_checksums.json"  # Delta Lake passes over names that start with _
_DELTA_FILES = ("_delta_log/[0-9]*.json*", "part-*.parquet*")


class Tables(NamedTuple):
    """Where a run's features and labels are."""

    features: StoredTable
    labels: StoredTable


def store_tables(folder: Path, features: pl.DataFrame, labels: pl.DataFrame) -> Tables:
    """Make sure that the store in `folder` holds these very `features` and `labels`."""
    return Tables(
        _keep(FeatureStore(folder), "features", features),
        _keep(LabelStore(folder), "labels", labels),
    )


def _keep(store: FeatureStore | LabelStore, kind: str, rows: pl.DataFrame) -> StoredTable:
    # Named by its content, so that editing a feature contradicts nothing that is stored.
    name = f"{kind}-{identity.frame_digest(rows)}"
    table = store.path / name
    if not _is_whole(table):
        with writing(table):
            for path in [*_files_of(table), *filter(is_temporary, table.glob(".*"))]:
                path.unlink()
        if "known_at" not in rows:  # each delay has been applied, so a row is known at its time
            rows = rows.with_columns(known_at="time")
        store.write(name, rows)
        write_file(table / _CHECKSUMS, json.dumps(_checksums(table)).encode(), durable=False)
    return StoredTable(table=name, version=0)


def _files_of(table: Path) -> list[Path]:
    """All that Delta Lake writes, the halves that a killed writer leaves included."""
    return [path for pattern in _DELTA_FILES for path in table.glob(pattern)]


def _checksums(table: Path) -> dict[str, str | None]:
    return {
        path.relative_to(table).as_posix(): identity.file_digest(path) for path in _files_of(table)
    }


def _is_whole(table: Path) -> bool:
    with contextlib.suppress(OSError, ValueError):
        saved = json.loads((table / _CHECKSUMS).read_bytes())
        return bool(saved) and saved == _checksums(table)
    return False
