"""The algorithms, by name. Their parts are imported only when asked for."""

import pkgutil
from typing import TYPE_CHECKING, Any, NamedTuple

from rlpipe.algorithms.params import AgentParams
from rlpipe.errors import RlpipeError
from rlpipe.params import Json
from rlpipe.plugins import find_class

if TYPE_CHECKING:
    from rlpipe.algorithms.base import Algorithm
    from rlpipe.envs.params import Spaces
    from rlpipe.networks.network import Network


class Entry(NamedTuple):
    """Each part as `module:name`. The network stands apart so that acting needs no Lightning."""

    params: str
    network: str
    module: str


def _entry(name: str, network: str) -> Entry:
    package = f"rlpipe.algorithms.{name.lower()}"
    params, module = f"{package}.params:{name}Params", f"{package}.module:{name}"
    return Entry(params, f"rlpipe.algorithms.{network}", module)


ALGORITHMS = {
    "dqn": _entry("DQN", "dqn.network:QNetwork"),
    "ddpg": _entry("DDPG", "continuous.network:Actor"),
    "naf": _entry("NAF", "continuous.network:Actor"),
    "d4pg": _entry("D4PG", "continuous.network:Actor"),
    "a3c": _entry("A3C", "actor_critic.network:ActorCritic"),
    "ppo": _entry("PPO", "actor_critic.network:ActorCritic"),
    "sac": _entry("SAC", "sac.network:SquashedActor"),
    "bc": _entry("BC", "bc.network:Imitator"),
}


def _part(algorithm: str, part: str) -> Any:
    if algorithm in ALGORITHMS:
        return pkgutil.resolve_name(getattr(ALGORITHMS[algorithm], part))
    theirs = find_class(algorithm, "rlpipe.algorithms.base:Algorithm")
    if part == "module":
        return theirs
    if not hasattr(theirs, f"{part}_class"):
        raise RlpipeError(f"{algorithm} needs the class attribute {part}_class")
    return getattr(theirs, f"{part}_class")


def params_class(algorithm: str) -> type[AgentParams]:
    return _part(algorithm, "params")


def parse_agent(agent: Json) -> AgentParams:
    return params_class(agent["algorithm"]).model_validate(agent)


def build_network(agent: AgentParams, spaces: "Spaces") -> "Network":
    return _part(agent.algorithm, "network")(agent, spaces)


def module_class(algorithm: str) -> "type[Algorithm]":
    return _part(algorithm, "module")
