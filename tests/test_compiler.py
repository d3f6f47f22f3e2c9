import pytest
import torch

from harness import same_course
from rlpipe.compiler import Scalar, compilable
from rlpipe.compiler.calls import Compiler
from rlpipe.compiler.tracing import to_cpp
from rlpipe.errors import Interrupted, RlpipeError
from rlpipe.files import read_json
from rlpipe.networks.layers import Dense
from study import Listener


def test_compiled_training_matches_eager_and_resumes_bit_identically(lab):
    agent = {"algorithm": "sac", "network": {"hidden": [16, 16]}, "updates_per_step": 0.25}
    eager, whole, broken = (
        lab.single("Pendulum-v1", 200, agent=agent, train={"compile": setting})
        for setting in (False, True, True)
    )
    same_course(whole.train(), eager.train())
    with pytest.raises(Interrupted):
        broken.train(monitor=Listener(120))
    assert broken.train().weights().read_bytes() == whole.weights().read_bytes()
    assert read_json(whole.outputs("train") / "run.json")["platform"]["execution"] == "compiled"
    assert read_json(whole.outputs("train") / "metrics.json")["compile_seconds"] > 0


def test_a_trace_follows_changed_weights_and_scalars(monkeypatch):
    monkeypatch.setattr("torch._inductor.standalone_compile", lambda graph, *_, **__: graph.forward)

    class Owner:
        layer = Dense(1, 1, "none").requires_grad_(False)  # It caches its weight's cast.

        @compilable
        def scaled(self, x, factor):
            return self.layer(x) * factor

    owner, x = Owner(), torch.ones(1, 1, dtype=torch.bfloat16)
    Compiler(to_cpp).install(owner)
    owner.layer.bias.zero_()
    for weight, factor in ((2, 3), (5, 7)):
        owner.layer.weight.fill_(weight)
        assert owner.scaled(x, Scalar(factor)) == weight * factor


def test_only_long_runs_compile_by_default_and_a_missing_compiler_is_named(lab, monkeypatch):
    settings = [lab.single("CartPole-v1", x).spec("train").train.compile for x in (1e4, 1e6)]
    assert settings == [False, "auto"]
    monkeypatch.setattr("shutil.which", lambda _: None)
    with pytest.raises(RlpipeError, match=r"needs Linux, g\+\+"):
        lab.single("CartPole-v1", train={"compile": True}).train()
    study = lab.single("CartPole-v1", train={"compile": "auto"}).train()
    assert read_json(study.outputs("train") / "run.json")["platform"]["execution"] == "eager"


def test_a_failing_compiler_names_the_way_out(lab, monkeypatch):
    monkeypatch.setattr("torch._inductor.standalone_compile", lambda *_, **__: 1 / 0)
    with pytest.raises(RlpipeError, match=r"(?s)ZeroDivisionError.*train.compile: false"):
        lab.single("CartPole-v1", train={"compile": True}).train()
