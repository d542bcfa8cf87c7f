import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import quantboost as qb
from quantboost.runs.publishing import taking_turn

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format_1/study/saved"
CACHES = shutil.ignore_patterns("store", "checkpoints")


def on_top(folder):
    """The bytes of every documented top-level file, but for results.json, which has the time."""
    paths = [*folder.glob("*.*"), *folder.glob("ledgers/*"), *folder.glob("models/*/*")]
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in paths
        if path.is_file() and not path.name.startswith(".") and path.name != "results.json"
    }


def names(folder):
    if not (folder / "results.json").exists():
        with pytest.raises(qb.InputError, match="holds no runs"):
            qb.list_runs(folder)
        return []
    listed = qb.list_runs(folder).unique("run", maintain_order=True)["name"].to_list()
    assert qb.Results(folder).name == listed[-1]
    return listed


def litter(folder):
    everything = list(folder.rglob("*"))
    return [path for path in everything if ".quantboost" in path.name or not path.exists()]


@pytest.mark.parametrize("start", ["empty", "after two runs", "copied without links", "format 1"])
def test_a_kill_at_any_step_leaves_the_old_run_or_the_new(start, two_runs, tmp_path):
    before, source = tmp_path / "before", qb.Results(two_runs, "a").path
    if start == "empty":
        before.mkdir()
    else:
        original = FORMAT_1 if start == "format 1" else two_runs
        shutil.copytree(original, before, symlinks=start == "after two runs", ignore=CACHES)
    driver = Path(__file__).with_name("kill_at_every_step.py")
    subprocess.run([sys.executable, driver, before, source, tmp_path / "killed"], check=True)

    old = on_top(before), names(before)
    new = on_top(source), [*old[1], "new"]
    is_new = []
    for folder in sorted((tmp_path / "killed").iterdir()):
        found = on_top(folder), names(folder)
        assert found in (old, new), folder.name
        is_new.append(found == new)
        with taking_turn(folder):  # as the next run begins
            assert (on_top(folder), names(folder), litter(folder)) == (*found, []), folder.name
        if old[1]:
            assert on_top(qb.Results(folder, len(old[1])).path) == old[0]
    assert is_new == sorted(is_new) and is_new.count(False) > 40 and is_new[-1]


@pytest.mark.parametrize("trouble", [KeyboardInterrupt(), OSError(errno.ENOSPC, os.strerror(28))])
def test_an_interrupt_or_a_full_disk_at_the_switch_leaves_no_trace(
    trouble, folder, rerun, monkeypatch
):
    before, replace = on_top(folder), os.replace

    def failing(source, target):
        if Path(target).name == "latest":
            raise trouble
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(type(trouble)):
        patch.setattr(os, "replace", failing)
        rerun(folder, name="c")
    assert (on_top(folder), names(folder), litter(folder)) == (before, ["a", "b"], [])
    assert rerun(folder, name="c").number == 3


def test_results_go_on_showing_their_own_run(folder, rerun):
    second, shown = qb.Results(folder), on_top(folder)
    third = rerun(folder)
    assert (second.number, second.name, third.number, third.name) == (2, "b", 3, None)
    assert on_top(second.path) == shown != on_top(folder) == on_top(third.path)
    for results in (second, third):
        growth = results.ledger("ols")["value"][-1] / 1e6 - 1
        assert growth == pytest.approx(results.trading["ols"]["net"]["total_return"])
        assert set(results.predictions["model"]) == set(results.forecast)
    assert second.write_report() == second.path / "report.html"
    assert on_top(folder) == on_top(third.path)
    assert qb.Results(folder, "b").trading == qb.Results(second.path).trading == second.trading


@pytest.mark.parametrize("name", ["a", "7", "", " c", "x" * 61, "two\nlines"])
def test_a_name_is_never_reused_or_mistaken_for_a_number(folder, rerun, name):
    with pytest.raises(qb.InputError, match="named"):
        rerun(folder, name=name, progress=lambda *_: pytest.fail("The work was started."))


def test_the_users_files_stay_where_they_are(folder, rerun):
    mine = [
        *("notes.txt", "models/notes.txt", "models/trees/notes.txt", "models/mine/001.json"),
        *("ledgers/mine.parquet", "history/mine.parquet", "checkpoints/epoch_3.pt"),
        *("runs/0001/models/notes.txt", "runs/tensorboard/events", "store/mine/part-0.parquet"),
    ]
    for file in mine:
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(file)
    rerun(folder)
    with pytest.warns(UserWarning, match="0001 still holds"):
        assert qb.prune_runs(folder, ["a", "b"]) == [1, 2]
    assert [(folder / file).read_text() for file in mine] == mine
    assert [path.name for path in (folder / "models/trees").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    "file", ["results.json", "report.html", "models/ols/001.json", "ledgers", "runs/latest"]
)
def test_a_file_in_the_way_is_refused_before_any_fit(file, rerun, tmp_path):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text('{"mine": 1}')
    with pytest.raises(qb.InputError, match=f"holds {file}, which no study wrote"):
        rerun(tmp_path)
    assert (tmp_path / file).read_text() == '{"mine": 1}'
    assert not list((tmp_path / "checkpoints").iterdir())


def test_a_file_system_without_links_gets_copies(rerun, study, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "symlink_to", refuse)
    first = qb.run_study(study(models={"mean": {"kind": "mean"}}), tmp_path)
    second = rerun(tmp_path)
    assert on_top(tmp_path) == on_top(second.path) != on_top(first.path)
    assert qb.Results(tmp_path).number == 2
    assert qb.prune_runs(tmp_path, keep=1) == [1]
