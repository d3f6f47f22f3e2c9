import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rlpipe.compiler.calls import Compiler
from rlpipe.compiler.cuda_graphs import to_cuda_graph
from rlpipe.compiler.tracing import to_cpp
from rlpipe.replay.priorities import Priorities

CPU = torch.device("cpu")


@settings(derandomize=True, deadline=None, max_examples=30)
@given(size=st.integers(2, 700), seed=st.integers(0, 1000))
def test_draws_follow_a_plain_dictionary(size, seed):
    rng, priorities = np.random.default_rng(seed), Priorities(size, 0.5, CPU)
    plain, highest, start, stop = {}, 1.0, 0, 0
    for _ in range(12):
        stop += int(rng.integers(1, size))
        start = max(min(start + int(rng.integers(3)), stop - 1), stop - size)
        priorities.admit(range(start, stop))
        plain = {position: plain.get(position, highest) for position in range(start, stop)}
        changed = rng.permutation(list(plain))[:5]
        errors = rng.normal(0, 30, len(changed))
        priorities.update(torch.tensor(changed), torch.tensor(errors, dtype=torch.float32))
        plain |= dict(zip(changed.tolist(), np.abs(errors) ** 0.5, strict=True))
        highest = max(highest, *plain.values())

    larger = Priorities(2 * size, 0.5, CPU)
    larger.load_state_dict(priorities.state_dict())
    expected = np.array(list(plain.values()))
    for source in (priorities, larger):
        drawn = source.draw(20_000, torch.Generator().manual_seed(seed)).numpy()
        assert start <= drawn.min() and drawn.max() < stop
        shares = np.bincount(drawn - start, minlength=len(plain)).cumsum() / len(drawn)
        np.testing.assert_allclose(shares, expected.cumsum() / expected.sum(), atol=0.02)
        weights = source.weights(torch.arange(start, stop), 0.7)
        np.testing.assert_allclose(weights, (expected.min() / expected) ** 0.7, rtol=1e-3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_compiled_priorities_draw_the_same(monkeypatch, device):
    monkeypatch.setattr("torch._inductor.standalone_compile", lambda graph, *_, **__: graph.forward)
    courses = []
    for backend in (None, to_cpp if device == "cpu" else to_cuda_graph):
        priorities, generator = Priorities(700, 1, torch.device(device)), torch.Generator(device)
        Compiler(backend).install(priorities)
        generator.manual_seed(0)
        courses.append(course := [])
        for stop in range(100, 1500, 100):
            priorities.admit(range(max(0, stop - 700), stop))
            course.append(positions := priorities.draw(16, generator))
            priorities.update(positions, positions / 64)
            course.append(priorities.weights(positions, 1))
    torch.testing.assert_close(*courses)


def test_nothing_is_read_back_from_the_device():
    priorities = Priorities(1000, 0.6, torch.device("meta"))  # Reading a meta tensor raises.
    priorities.admit(range(600))
    positions = priorities.draw(8, torch.Generator())
    priorities.update(positions, torch.empty(8, device="meta"))
    assert priorities.weights(positions, 0.4).is_meta


def test_weights_undo_the_bias_of_the_draws(lab):
    """A coin that pays 10 one time in ten has value 1, although its wins are drawn more often."""
    values = {}
    for beta in (0, 1):
        agent = {"prioritized": {"alpha": 1, "beta": beta}, "updates_per_step": 0.5, "lr": 3e-3}
        policy = lab.single("toys:Lottery-v0", 2400, agent=agent).train().policy()
        values[beta] = float(policy.network(torch.ones(1, 1)).mean())
    assert values[1] == pytest.approx(1, abs=0.3) and values[0] > 2
