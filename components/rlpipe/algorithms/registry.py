"""The algorithms, by name. Their parts are imported only when asked for."""

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

from rlpipe.algorithms.params import OffPolicyParams
from rlpipe.params import Json

if TYPE_CHECKING:
    from rlpipe.algorithms.base import OffPolicyAlgorithm
    from rlpipe.envs.params import Spaces
    from rlpipe.networks.network import Network


class Entry(NamedTuple):
    """Each part as `module:name`. The network stands apart so that acting needs no Lightning."""

    params: str
    network: str
    module: str


ALGORITHMS = {
    "dqn": Entry(
        "rlpipe.algorithms.dqn.params:DQNParams",
        "rlpipe.algorithms.dqn.network:QNetwork",
        "rlpipe.algorithms.dqn.module:DQN",
    ),
    "ddpg": Entry(
        "rlpipe.algorithms.ddpg.params:DDPGParams",
        "rlpipe.algorithms.continuous.network:Actor",
        "rlpipe.algorithms.ddpg.module:DDPG",
    ),
    "naf": Entry(
        "rlpipe.algorithms.naf.params:NAFParams",
        "rlpipe.algorithms.continuous.network:Actor",
        "rlpipe.algorithms.naf.module:NAF",
    ),
    "d4pg": Entry(
        "rlpipe.algorithms.d4pg.params:D4PGParams",
        "rlpipe.algorithms.continuous.network:Actor",
        "rlpipe.algorithms.d4pg.module:D4PG",
    ),
}


def params_class(algorithm: str) -> type[OffPolicyParams]:
    return pkgutil.resolve_name(ALGORITHMS[algorithm].params)


def parse_agent(agent: Json) -> OffPolicyParams:
    return params_class(agent["algorithm"]).model_validate(agent)


def build_network(agent: OffPolicyParams, spaces: "Spaces") -> "Network":
    return pkgutil.resolve_name(ALGORITHMS[agent.algorithm].network)(agent, spaces)


def module_class(algorithm: str) -> "type[OffPolicyAlgorithm]":
    return pkgutil.resolve_name(ALGORITHMS[algorithm].module)
