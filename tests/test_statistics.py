import numpy as np
import pytest

from rlpipe.evaluation.statistics import interquartile_mean, probability_of_improvement
from rlpipe_flows.report.figures import band
from rlpipe_flows.report.human import human_normalised

FIRST = [20.8, 17.6, 18.7, 12.0, 19.9, 21, 15.2, 18.7, 9.5, 20.1]
SECOND = [14.1, 18.7, 16.0, 3.5, 19.0, 12.2, 17.6]
PROTOCOL = {"sticky_actions": 0, "noops": 30, "frame_skip": 4, "episode_cap_steps": 27_000}


def test_the_estimates_are_those_of_rliable():
    # From rliable 1.2.0. Its intervals are from other resamples, so they agree only closely.
    mean, chance = interquartile_mean(FIRST), probability_of_improvement(FIRST, SECOND)
    assert (mean.value, chance.value) == pytest.approx((18.36666667, 0.69285714))
    assert mean.interval == pytest.approx([14.916, 20.033], abs=0.1)
    assert chance.interval == pytest.approx([0.429, 0.921], abs=0.02)


def test_two_scores_give_no_interval():
    assert interquartile_mean([1, 3]) == (2, None)
    assert probability_of_improvement([1, 3], FIRST) == (0, None)


def test_human_normalised_scores_name_their_departures():
    found = human_normalised(14.6, PROTOCOL | {"env": "PongNoFrameskip-v4"})
    assert found == {"human_normalised": 1, "unlike_human_protocol": ""}
    changed = {"env": "ALE/SpaceInvaders-v5", "sticky_actions": 0.25, "variant": "mirrored"}
    found = human_normalised(148, PROTOCOL | changed)
    assert found == {"human_normalised": 0, "unlike_human_protocol": "sticky actions, mirrored"}
    assert human_normalised(1, {"env": "Pong-v5"}) == {}
    assert human_normalised(1, PROTOCOL | {"env": "ALE/Tetris-v5"}) == {}


def test_a_band_starts_with_its_last_seed_and_holds_those_that_have_ended():
    places, returns = band([np.array([[0, 2], [0, 4]]), np.array([[1, 3], [5, 7]])])
    assert (places.tolist(), returns.tolist()) == ([1, 2, 3], [[2, 4, 4], [5, 6, 7]])
