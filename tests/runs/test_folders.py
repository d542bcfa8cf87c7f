"""What people do to a results folder between runs."""

import shutil

import pytest

import quantboost as qb

pytestmark = pytest.mark.usefixtures("without_reports")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("run", ["0001", "latest"])
def test_a_run_is_not_taken_for_a_results_folder(run, folder, rerun):
    before = contents(folder)
    with pytest.raises(qb.InputError, match="a run never changes"):
        rerun(folder / "runs" / run)
    with pytest.raises(qb.InputError, match="a run never changes"):
        qb.prune_runs(folder / "runs" / run, keep=1)
    assert contents(folder) == before


def test_a_results_folder_is_not_taken_for_a_run(folder, rerun):
    dated = folder / "runs/20240105"
    for number in (1, 2):
        results = rerun(dated)
        assert (results.folder, results.number) == (dated, number)
    assert qb.Results(dated).number == 2
    assert rerun(folder).number == 3


def test_a_copy_that_dropped_its_links_still_opens(folder, rerun):
    for path in [path for path in folder.rglob("*") if path.is_symlink()]:
        path.unlink()
    assert qb.Results(folder).name == "b"
    assert rerun(folder).path == (folder / "results.json").resolve().parent


def test_a_copy_that_followed_its_links_takes_new_runs(folder, rerun, tmp_path):
    (folder / "runs/0002/notes.txt").write_text("mine")
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert rerun(copy).number == 3
    assert (copy / "runs/0002/notes.txt").read_text() == "mine"


def test_the_number_of_a_run_deleted_by_hand_is_not_used_again(folder, rerun):
    shutil.rmtree(folder / "runs/0002")
    assert qb.Results(folder).name == "a"
    assert rerun(folder).number == 3


def test_a_ledger_that_was_copied_out_outlives_its_run(folder, rerun):
    kept = shutil.copy(folder / "runs/0001/ledgers/mean.parquet", folder / "ledgers")
    content = (folder / "ledgers/mean.parquet").read_bytes()
    rerun(folder)
    qb.prune_runs(folder, ["a"])
    assert contents(folder)[folder / kept] == content


def test_a_changed_report_is_kept_when_it_is_drawn_again(folder):
    drawn = (folder / "report.html").read_bytes()
    (folder / "report.html").write_bytes(drawn + b"my note")
    with pytest.warns(UserWarning, match="had been changed"):
        qb.Results(folder).write_report()
    assert b"my note" not in (folder / "report.html").read_bytes()
    assert drawn + b"my note" in contents(folder).values()


def test_a_deleted_history_does_not_lower_the_count_of_trials(folder, rerun):
    before = qb.Results(folder).trading["ols"]["trials"]
    shutil.rmtree(folder / "history")
    assert [rerun(folder).trading["ols"]["trials"] for _ in range(2)] == [before + 1] * 2


def test_costs_that_stop_all_trading_do_not_lower_it_either(study, tmp_path):
    def trials(every, **costs):
        settings = study(
            models={"ols": {"kind": "linear"}}, strategy={"rebalance_every": every}, costs=costs
        )
        settings["data"] = settings["data"] | {"volume": "volume"}
        return qb.run_study(settings, tmp_path).trading["ols"]["trials"]

    assert [trials(1), trials(2), trials(2, max_participation=0), trials(1)] == [1, 2, 2, 2]


def test_a_run_that_cannot_be_read_is_left_for_the_user_to_delete(folder):
    (folder / "runs/0001/results.json").write_text("{")
    with pytest.raises(qb.StorageError, match="Delete that folder yourself"):
        qb.prune_runs(folder, [1])
