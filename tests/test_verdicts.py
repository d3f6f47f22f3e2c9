import pytest

from rlpipe_flows.report.verdicts import compare, measure


def curve(*returns):
    return [{"env_steps": 100 * i, "seconds": 2 * i, "return": x} for i, x in enumerate(returns)]


SCRATCH = [curve(-10, -10, 10)] * 3
BETTER = [curve(0, 10, 10), curve(0, 8, 10), curve(0, 6, 10)]


def test_one_runs_measures_by_hand():
    assert measure(curve(-6, 10, 2), random=-10, threshold=10) == {
        "jumpstart": -6,
        "final": 2,
        "area": 14,
        "steps_to_threshold": 100,
        "seconds_to_threshold": 2,
        "reached": True,
    }


def test_a_comparison_by_hand():
    found = compare(BETTER, SCRATCH, random=-10, threshold=None)
    # The areas are 17.5, 16.5 and 15.5 against 5, and t is 4.303 with two degrees of freedom.
    reach = 4.303 / 3**0.5
    assert found["area"]["interval"] == pytest.approx([11.5 - reach, 11.5 + reach], abs=1e-3)
    assert found["area_ratio"]["value"] == pytest.approx(3.3)
    assert found["area_ratio"]["interval"] == pytest.approx([2.803, 3.797], abs=1e-3)
    assert (found["threshold"], found["jumpstart"]["difference"]) == (8, 10)
    assert found["steps_to_threshold"]["arm_by_seed"] == [100, 100, 200]


@pytest.mark.parametrize(
    ("arms", "scratches", "verdict"),
    [
        (BETTER, SCRATCH, "helped"),
        (SCRATCH, BETTER, "hurt"),
        (BETTER, BETTER[::-1], "no clear difference"),
        (SCRATCH, SCRATCH, "no clear difference"),
        (BETTER[:2], SCRATCH[:2], "too few seeds to tell"),
        ([[]] * 3, SCRATCH, "no validation to compare"),
    ],
)
def test_verdicts(arms, scratches, verdict):
    assert compare(arms, scratches, -10, None)["verdict"] == verdict


def test_a_threshold_never_reached_and_a_scratch_no_better_than_random():
    found = compare(BETTER, [curve(-11, -12, -11)] * 3, random=-10, threshold=9)
    assert found["reached"] == {"arm": [True] * 3, "scratch": [False] * 3}
    assert found["steps_to_threshold"]["scratch"] == 200
    assert (found["area_ratio"], found["verdict"]) == (None, "helped")
