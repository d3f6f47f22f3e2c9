"""Environment settings, and what probing an environment finds."""

from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, field_validator, model_validator

from rlpipe.params import Caseless, Fraction, Params, Positive, Steps, Whole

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


UNITY_ID = "unity"
UNITY_FIRST_PORT = 5005


class UnityParams(Params):
    build: Annotated[str, Field(min_length=1)]
    """For the id `unity` only: the player's executable, or its `.app` folder."""
    client: Annotated[Literal["mlagents", "unityagents"], Caseless] = "mlagents"
    """`mlagents` for current builds, or `unityagents` for those of ML-Agents 0.4, as Udacity's
    are."""
    behavior: str | None = None
    """The behaviour or brain to control; any other takes actions of 0. Default: the only one."""
    observations: Annotated[Literal["vector", "pixels", "both"], Caseless] = "vector"
    """Which sensors the policy sees: `vector`, `pixels` or `both`."""
    no_graphics: bool | None = None
    """Start the player without a window. Default: on for `vector`, else off."""
    real_time: bool = False
    """Run at the speed of play, for watching, and not in training mode."""
    worker_id: Annotated[Whole, Field(ge=0, le=65535 - UNITY_FIRST_PORT)] | None = None
    """Listen on port 5005 plus this. Default: any free port, so that stages can run at once."""
    timeout: Positive = 60
    """Seconds to wait for the player to start, or to ask for a decision."""
    staggered: bool = False
    """The agents ask for decisions at different times. Default: what random play shows."""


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
    """A Gymnasium id; `my_module:MyEnv-v0` imports `my_module` first. Or `unity`."""
    count: Annotated[Whole, Field(ge=1, le=4096)] = 8
    """Parallel environments. Default: 16 for Atari, the scene's agents for Unity, else 8."""
    kwargs: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for the environment; for Unity, its environment parameters."""
    wrappers: list[WrapperParams] = Field(default_factory=list)
    """Wrappers, innermost first: each a name, or `{name, kwargs}`."""
    files: list[str] = Field(default_factory=list)
    """Files and folders that the environment reads, beside those that `kwargs` or its code name.
    Editing one reruns what used it."""
    untracked: list[str] = Field(default_factory=list)
    """Files and folders whose changes rerun nothing, such as the environment's log or cache."""
    stack: Annotated[Whole, Field(ge=1, le=64)] | None = None
    """Latest frames in an observation. Default: 4 for Atari, else 1."""
    max_episode_steps: Steps | None = None
    """Time limit of an episode, in steps. Default: the id's."""
    variant: Annotated[Literal["mirrored", "inverted", "noisy"], Caseless] | None = None
    """Changes images: `mirrored` flips them left to right, `inverted` makes negatives, and `noisy`
    moves each pixel of each frame by up to 16 grey levels."""
    atari: AtariParams | None = None
    """Preprocessing for Atari ids."""
    unity: UnityParams | None = None
    """The build, for the id `unity`."""

    @field_validator("id")
    @classmethod
    def _canonical_id(cls, value: str) -> str:
        return UNITY_ID if value.strip().lower() == UNITY_ID else value


class Part(Params):
    """One array of an observation as the environment gives it."""

    path: tuple[str | int, ...]
    """Its keys in nested Dict and Tuple spaces."""
    shape: tuple[int, ...]
    choices: tuple[tuple[int, int], ...] = ()
    """The first value and the number of values of each element, which is then one-hot."""
    picture: tuple[int, int, int] | None = None
    """The channels, height and width of a part for conv layers."""
    bounds: tuple[float, float] | None = None
    """The values of a picture that become 0 and 255, unless it is of such bytes already."""


class Spaces(Params):
    """One environment's observations and actions, after preprocessing."""

    shape: tuple[int, ...]
    image: bool
    """Images are uint8 [stack * channels, height, width]; all else is float32."""
    stack: int
    parts: tuple[Part, ...] = ()
    """What a frame is made of, pictures first. Empty if it is a plain vector or image."""
    action_kind: Literal["discrete", "continuous", "unbounded", "other"]
    action_count: int
    """Choices of a discrete action; dimensions of a continuous one."""
    action_start: int = 0
    action_shape: tuple[int, ...] = ()
    action_low: tuple[float, ...] = ()
    """Flattened bounds of a continuous action."""
    action_high: tuple[float, ...] = ()

    @property
    def picture(self) -> tuple[int, ...] | None:
        """The shape that conv layers see."""
        if self.image:
            return self.shape
        if not (pictures := [part.picture for part in self.parts if part.picture]):
            return None
        return self.stack * sum(x[0] for x in pictures), *pictures[0][1:]
