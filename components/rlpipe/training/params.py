"""Warm-up and training settings."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from rlpipe.params import Caseless, Params, Steps, Whole

CHECKPOINTS_KEPT = 5


class WarmupParams(Params):
    steps: Steps = 1000
    """Steps of random play before learning; they count towards `train.steps`. Default: 10,000 for
    images, else 1,000, and at most a quarter of the run or of the replay."""


class ValidationParams(Params):
    every: Steps = 50_000
    """Steps between rounds of greedy play, beside those at the start and the end. Default: a
    tenth of `train.steps`."""
    episodes: Annotated[Whole, Field(ge=0, le=10_000)] = 10
    """Episodes per round; 0 turns validation off. Default: 3 for Atari, else 10."""
    env: dict[str, JsonValue] = Field(default_factory=dict)
    """Settings merged over `env`, for validating on other data or conditions."""


class TrainParams(Params):
    steps: Steps
    """Steps in all, rounded up to a multiple of `env.count`."""
    checkpoint_every: Steps = 50_000
    """Steps between checkpoints. Default: a fifth of `train.steps`, at most 50,000."""
    log_every: Steps = 1000
    """Steps between logged points. Default: a two-hundredth of `train.steps`, at most 10,000."""
    validation: ValidationParams = Field(default_factory=ValidationParams)
    """Greedy play during training."""
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$"), Caseless] = "auto"
    """`auto` (CUDA if present, else the CPU), `cpu`, `cuda`, `cuda:N` or `mps`. Without `N`,
    runs that train at once spread over the GPUs."""
    precision: Annotated[Literal["auto", "fp32", "bf16"], Caseless] = "auto"
    """`fp32`, `bf16`, or `auto`: bf16 for conv networks and large MLPs on hardware that has it.
    Weights, heads and losses stay fp32."""
    threads: Annotated[Whole, Field(ge=1, le=1024)] = 1
    """Threads for the network, per worker. The count changes the weights, so it never follows
    the machine. Default: 2 for the `nature` encoder, else 1."""
    compile: bool | Literal["auto"] = False
    """On the CPU, compile the updates to C++. That takes up to a minute, and needs Linux, `g++`
    and Python's headers; `auto` does so where it can. Default: `auto` for a feed-forward MLP with
    20,000 updates or more, else off."""
    cuda_graphs: bool = True
    """On a CUDA device, record each update once and replay it. Default: off with an encoder of
    your own, else on."""
    keep_replay: bool = False
    """Keep the replay and checkpoints of a finished run, so that raising `train.steps` continues
    it."""
