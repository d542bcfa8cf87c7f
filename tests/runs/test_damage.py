import os
import resource
import subprocess
import sys

import numpy as np
import pytest

import quantboost as qb
from quantboost.cli.starter import write_starter


def flip(path, seed=0):
    content = bytearray(path.read_bytes())
    rng = np.random.default_rng(seed)
    content[rng.integers(len(content))] ^= 1 << rng.integers(8)
    path.write_bytes(content)


@pytest.mark.parametrize(
    "pattern",
    [
        "store/features-*/*.parquet",
        "store/labels-*/*.parquet",
        "store/*/_delta_log/*",
        "store/*/_checksums.json",
        "checkpoints/*.fit.json",
        "checkpoints/*[!t].json",
    ],
)
def test_a_damaged_cache_is_rebuilt(folder, rerun, pattern):
    paths = {path: path.read_bytes() for path in folder.glob(pattern)}
    for seed, path in enumerate(paths):
        flip(path, seed)
    again = rerun(folder)
    assert paths and again.predictions.equals(
        qb.Results(folder, "a").predictions.filter(model="ols")
    )
    assert (again.summary["run"]["reused"] == 0) == pattern.startswith("checkpoints")


@pytest.mark.parametrize(
    ("file", "use"),
    [
        ("results.json", lambda results: None),
        ("predictions.parquet", lambda results: results.predictions),
        ("trials.parquet", lambda results: results.trials),
        ("ledgers/ols.parquet", lambda results: results.ledger("ols")),
    ],
)
def test_any_flipped_bit_in_a_run_is_named(folder, file, use):
    whole = (folder / file).read_bytes()
    for seed in range(40):
        flip(folder / file, seed)
        with pytest.raises(qb.StorageError, match=f"{file} is damaged.*run the study again"):
            use(qb.Results(folder))
        (folder / file).write_bytes(whole)


def test_a_damaged_model_does_not_forecast(folder, study):
    flip(folder / "models/ols/002.json")
    with pytest.raises(qb.StorageError, match=r"002\.json is damaged"):
        qb.predict_latest(study(), folder)


def test_a_damaged_run_blocks_no_other(folder, rerun):
    (folder / "results.json").write_text("{")
    assert rerun(folder).number == 3
    assert "0002/results.json is damaged" in qb.list_runs(folder).filter(run=2)["problem"].item()
    with pytest.warns(UserWarning, match="0002/results.json cannot be read"):
        assert qb.prune_runs(folder, keep=1) == []


def test_damaged_history_is_named_and_its_remedy_keeps_the_count(folder, rerun):
    before = rerun(folder).trading["ols"]["trials"]
    for seed, path in enumerate(sorted(folder.glob("history/*.parquet"))):
        flip(path, seed)
        with pytest.raises(qb.StorageError, match=rf"{path.name} is damaged.*\.seen"):
            rerun(folder)
        path.rename(path.with_suffix(".seen"))
    # Without its returns, nothing shows that the baseline never traded.
    assert rerun(folder).trading["ols"]["trials"] == before + 1


@pytest.mark.parametrize("most_bytes", [2_000, 100_000], ids=["in the store", "in the report"])
def test_a_full_disk_gets_one_message(tmp_path, most_bytes):
    study = write_starter(tmp_path, 0.1, 5, 300, 0)
    study.write_text(study.read_text().replace("\nsmooth =", "\n#").replace("\ndart =", "\n#"))
    first = qb.run_study(study)  # which also compiles, so that only the results are written
    if most_bytes < 10_000:
        study.write_text(study.read_text().replace("window = 63", "window = 21"))
    done = subprocess.run(
        [sys.executable, "-m", "quantboost", "run", study],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert f"Error: {first.folder}" in done.stderr and "Free some space" in done.stderr
    assert qb.Results(first.folder).summary == first.summary
    assert qb.run_study(study).number == 2
