import pytest

from scripts.studies.faults import fault_trials
from tests.support.folder_trials import Trial


@pytest.fixture(scope="module")
def trials():
    with fault_trials() as running:
        yield running


@pytest.mark.parametrize(
    ("fault", "needs_rerun"),
    [("worker", False), ("node", False), ("driver", True), ("full disk", True), ("twice at once", False)],
)
def test_shards_equal_an_undisturbed_runs(trials, fault, needs_rerun):
    assert trials.run(fault, seed=1) == needs_rerun


@pytest.mark.parametrize("seed", range(4))
def test_ordinary_mistakes_lose_nothing_and_leave_nothing_stale(tmp_path, seed):
    assert Trial(tmp_path, seed).run(), "no fault struck"
