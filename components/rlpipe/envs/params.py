"""Environment settings, and what probing an environment finds."""

from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, field_validator, model_validator

from rlpipe.params import Caseless, Fraction, Params, Steps, Whole

Side = Annotated[Whole, Field(ge=8, le=256)]


class AtariParams(Params):
    size: tuple[Side, Side] = (84, 84)
    """Frame height and width in pixels; one number sets both."""
    sticky: Fraction | None = None
    """Chance per frame that the previous action repeats. Default: the id's (0.25 for v5)."""
    frame_skip: Annotated[Whole, Field(ge=1, le=64)] | None = None
    """Emulator frames per step. Default: the id's (4 for v5)."""
    noops: Annotated[Whole, Field(ge=0, le=1000)] = 30
    """An episode starts after a random number of idle frames below this."""
    fire: bool = True
    """Press FIRE once at an episode's start."""
    full_action_space: bool | None = None
    """Offer all 18 actions. Default: the id's (no)."""
    mode: Annotated[Whole, Field(ge=0)] | None = None
    """The cartridge's game variation. With this or `difficulty`, games are stepped from Python."""
    difficulty: Annotated[Whole, Field(ge=0)] | None = None
    """The console's difficulty switches."""

    @field_validator("size", mode="before")
    @classmethod
    def _square(cls, value: object) -> object:
        return value if isinstance(value, list | tuple) else (value, value)


class WrapperParams(Params):
    name: Annotated[str, Field(pattern=r"^([\w.]+:)?\w+$")]
    """`my_module:MyWrapper`, or the name of a class in `gymnasium.wrappers`."""
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Its keyword arguments."""

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class EnvParams(Params):
    id: Annotated[str, Field(min_length=1)]
    """A Gymnasium id; `my_module:MyEnv-v0` imports `my_module` first."""
    count: Annotated[Whole, Field(ge=1, le=4096)] = 8
    """Parallel environments. Default: 16 for Atari, else 8."""
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for the environment."""
    wrappers: list[WrapperParams] = Field(default_factory=list)
    """Wrappers, innermost first: each a name, or `{name, kwargs}`."""
    files: list[str] = Field(default_factory=list)
    """Files and folders that the environment reads. Editing one reruns what used it."""
    stack: Annotated[Whole, Field(ge=1, le=64)] | None = None
    """Latest frames in an observation. Default: 4 for Atari, else 1."""
    max_episode_steps: Steps | None = None
    """Time limit of an episode, in steps. Default: the id's."""
    variant: Annotated[Literal["mirrored", "inverted", "noisy"], Caseless] | None = None
    """Changes images: `mirrored` flips them left to right, `inverted` makes negatives, and `noisy`
    moves each pixel of each frame by up to 16 grey levels."""
    atari: AtariParams | None = None
    """Preprocessing for Atari ids."""


class Spaces(Params):
    """One environment's observations and actions, after preprocessing."""

    shape: tuple[int, ...]
    image: bool
    """Images are uint8 [stack * channels, height, width]; all else is float32."""
    stack: int
    action_kind: Literal["discrete", "continuous", "unbounded", "other"]
    action_count: int
    """Choices of a discrete action; dimensions of a continuous one."""
    action_start: int = 0
    action_shape: tuple[int, ...] = ()
    action_low: tuple[float, ...] = ()
    """Flattened bounds of a continuous action."""
    action_high: tuple[float, ...] = ()
