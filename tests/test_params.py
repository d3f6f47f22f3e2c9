import pytest

from harness import experiment, params
from rlpipe.config.checks import check_params
from rlpipe.errors import ParamsError
from rlpipe_flows.params_file import read_params

CLEAN = """\
run:
  experiments: [pole]
  seeds: [0]
  transfer: {sources: [], targets: [], arms: []}
experiments:
  base:
    agent: {algorithm: dqn, lr: 0.0001, gamma: 1.0}
  pole:
    extends: base
    env: {id: CartPole-v1}
    train: {steps: 1000000}
"""


def read(tmp_path, content):
    path = tmp_path / "params.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    raw, problems = read_params(path)
    return {k: x.chosen() for k, x in check_params(raw, tmp_path, problems).experiments.items()}


def problems(tmp_path, content):
    with pytest.raises(ParamsError) as caught:
        read(tmp_path, content)
    return caught.value.problems


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("1000000", "1e6"),
        ("1000000", "1_000_000"),
        ("1000000", "'1.0E+6'"),
        ("0.0001", "1e-4"),
        ("1.0}", "1}"),
        ("dqn", "DQN"),
        ("\n", "\r\n"),
        ("run:", "\ufeffrun:"),
        ("    extends: base\n", "    extends: base\n    agent:\n"),
    ],
)
def test_spellings_read_the_same(tmp_path, clean, typed):
    assert repr(read(tmp_path, CLEAN.replace(clean, typed))) == repr(read(tmp_path, CLEAN))


def test_every_mistake_is_reported_at_once_where_it_was_made(tmp_path):
    text = """\
run:
  experiments: [pole, pnog]
  seeds: [0, 0]
  transfer: {sources: [pong], targets: [pole], arms: [frozn]}
experiments:
  pole:
    env: {id: CartPoel-v1, count: 0}
    agent: {algorithm: dqn, gama: 0.9, replay_capacity: 100, lr: 1, lr: 2}
    warmup: {steps: 500}
    train: {steps: many}
  child: {extends: pole}
  pong: {env: {id: ALE/Pong-v5}, agent: {algorithm: dqm, lr: 1}}
  hen: {extends: egg}
  egg: {extends: hen}
  Bad-Name: {extends: pole}
arms:
  frozen: {copy_through: conv9}
"""
    found = [x.replace("experiments.", "", x.startswith("exp")) for x in problems(tmp_path, text)]
    wanted = [
        "pole.agent.lr: given twice, on lines 8 and 8",
        "run.seeds: lists 0 more than once",
        "Bad-Name: a name is",
        "run.experiments: 'pnog' is not under experiments. Did you mean 'pong'?",
        "run.transfer.sources: 'pong' must also be in run.experiments",
        "run.transfer.arms: 'frozn' is not under arms. Did you mean 'frozen'?",
        "pole.env.count: should be greater than or equal to 1; got 0",
        "pole.agent.gama: unknown key. Did you mean 'gamma'?",
        "pole.train.steps: 'many' is not a number",
        "pole.warmup.steps: 500 is above agent.replay_capacity (100)",
        "pole.env.id: Gymnasium has no environment 'CartPoel-v1'. Did you mean 'CartPole-v1'?",
        "pong.agent.algorithm: unknown algorithm 'dqm'. Did you mean 'dqn'?",
        "pong.train.steps: is required",
        "egg.extends: a cycle through egg, hen",
        "arms.frozen.copy_through: ",
    ]
    assert len(found) == len(wanted)
    assert [text[: len(start)] for text, start in zip(found, wanted, strict=True)] == wanted


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ("  transfer: {sources: [], targets: [], arms: []}\n", "", "run.transfer: is required"),
        ("algorithm: dqn", "algorithm: ", "agent.algorithm: is required"),
        ("[pole]", "pole", "run.experiments: should be a list"),
        ("[0]", "[1e3]", "run.seeds.0: should be a valid integer"),
        ("1000000", "1,000,000", "write a number without commas"),
        ("1000000", "2e9", "less than or equal to 1000000000"),
        ("1000000", "true", "not true or false"),
        ("0.0001", ".nan", "finite"),
        ("  base:", "\tbase:", "line 6, column 1"),
        ("[], targets: []", "&none [], targets: *none", "line 4: YAML aliases"),
        ("CartPole-v1", "'nowhere:Env-v0'", "there is no module 'nowhere'"),
        ("CartPole-v1", "CartPole-v1, files: [a.csv]", "'a.csv' does not exist"),
        ("CartPole-v1", "CartPole-v1, atari: {size: 42}", "is not an Atari game"),
        ("    train:", "    evaluate: {env: {kwarg: 1}}\n    train:", "Did you mean 'kwargs'"),
        (CLEAN, "", "run.experiments: is required"),
        (CLEAN, "#" * 1_000_001, "the limit is 1,000,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(tmp_path, clean, typed, message):
    assert any(message in text for text in problems(tmp_path, CLEAN.replace(clean, typed)))


def test_utf16_is_refused_clearly(tmp_path):
    assert "save it as UTF-8" in problems(tmp_path, CLEAN.encode("utf-16"))[0]


def test_contradictions_with_defaults_are_refused_before_training(lab):
    with pytest.raises(ParamsError, match=r"above agent.replay_capacity \(100,000\)"):
        lab.single("CartPole-v1", 10**6, warmup={"steps": 200_000})


def test_only_the_required_settings_are_needed(lab):
    bare = {"env": {"id": "CartPole-v1"}, "agent": {"algorithm": "dqn"}, "train": {"steps": 100}}
    study = lab.study(params({"x": bare, "y": experiment("CartPole-v1")}))
    assert study.train().table("validation")[-1]["env_steps"] == 104
