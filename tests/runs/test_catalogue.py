import pytest

import quantboost as qb

pytestmark = pytest.mark.usefixtures("without_reports")


def test_runs_are_listed_with_their_answers(two_runs):
    listed = qb.list_runs(two_runs)
    assert listed.select("run", "name", "model").rows() == [
        (1, "a", "ols"),
        (1, "a", "mean"),
        (2, "b", "ols"),
        (2, "b", "trees"),
    ]
    assert listed["net_sharpe"][2] == qb.Results(two_runs).trading["ols"]["net"]["sharpe"]
    assert listed.select("predicts", "earns").row(1) == ("The baseline", "Not traded")


def test_deleting_runs_keeps_the_count_of_trials(folder, rerun):
    third, fourth = rerun(folder), rerun(folder)
    assert qb.prune_runs(folder, keep=1) == [3]  # the others have names
    assert qb.prune_runs(folder, ["a", 2]) == [1, 2]
    assert sorted(path.name for path in (folder / "runs").iterdir()) == ["0004", "latest"]
    with pytest.raises(qb.InputError, match="deleted"):
        third.ledger("ols")
    fifth = rerun(folder, name="a")
    assert fifth.number == 5
    assert fifth.trading == fourth.trading and fifth.trading["ols"]["trials"] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"runs": ["a", "b"]}, "newest"),
        ({"runs": ["a", "bb"]}, "no run 'bb'. Did you mean 'b'"),
        ({"keep": 0}, "at least 1"),
        ({}, "Say which"),
    ],
)
def test_a_mistake_deletes_nothing(folder, arguments, message):
    with pytest.raises(qb.InputError, match=message):
        qb.prune_runs(folder, **arguments)
    assert len(qb.Results(folder, "a").predictions)
