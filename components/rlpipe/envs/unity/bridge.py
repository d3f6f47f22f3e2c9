"""The script that runs under the Unity clients' own interpreter. It imports nothing of rlpipe.

It leads a process group with the player, and ends that group when the player or its parent goes.
"""

import os
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

ASKS, TERMINATED, INTERRUPTED = range(3)
Event = tuple[int, int, float, list[np.ndarray]]
"""An agent's id, what happened to it, its reward since it last acted, and its sensors' values."""


def _only(names: list[str], chosen: str | None) -> str:
    if chosen in names or (chosen is None and len(names) == 1):
        return chosen or names[0]
    raise LookupError(f"env.unity.behavior: should name one of the scene's: {sorted(names)}")


class MLAgents:
    """Current builds."""

    port_flag = "--mlagents-port"

    def __init__(self, job: dict[str, Any]) -> None:
        from mlagents_envs.environment import UnityEnvironment
        from mlagents_envs.side_channel import DefaultTrainingAnalyticsSideChannel
        from mlagents_envs.side_channel import engine_configuration_channel as engines
        from mlagents_envs.side_channel import environment_parameters_channel as parameters

        engine = engines.EngineConfigurationChannel()
        if not job["real_time"]:
            engine.set_configuration_parameters(None, None, None, 20, -1, 60)
        values = parameters.EnvironmentParametersChannel()
        for name, value in job["parameters"].items():
            values.set_float_parameter(name, value)
        # The client reports to Unity's analytics only through a channel that it made itself.
        channels = [engine, values, DefaultTrainingAnalyticsSideChannel()]
        self.env = UnityEnvironment(
            base_port=job["port"], seed=job["seed"], timeout_wait=10**6, side_channels=channels
        )
        self.env.reset()
        specs = self.env.behavior_specs
        self.name = _only(list(specs), job["behavior"])
        actions = specs[self.name].action_spec
        self.reals, self.branches = actions.continuous_size, tuple(actions.discrete_branches)

    def events(self) -> list[Event]:
        asking, over = self.env.get_steps(self.name)
        kinds = [INTERRUPTED if cut else TERMINATED for cut in over.interrupted]
        return [
            (int(agent), kind, float(reward), [sensor[row] for sensor in steps.obs])
            for steps, kinds in ((over, kinds), (asking, [ASKS] * len(asking)))
            for row, (agent, kind, reward) in enumerate(
                zip(steps.agent_id, kinds, steps.reward + steps.group_reward, strict=True)
            )
        ]

    def step(self, actions: np.ndarray | None) -> None:
        from mlagents_envs.base_env import ActionTuple

        if actions is not None:
            given = ActionTuple(actions, None) if self.reals else ActionTuple(None, actions)
            self.env.set_actions(self.name, given)
        self.env.step()


class UnityAgents:
    """ML-Agents 0.4. An agent is reset before it reports that it is done, so its final observation
    is lost. Its last one stands in, as it does for that version's own trainer.
    """

    port_flag = "--port"

    def __init__(self, job: dict[str, Any]) -> None:
        vars(np)["float_"] = np.float64  # The client's name for it, which NumPy 2 dropped.
        from unityagents import UnityEnvironment

        self.env = UnityEnvironment(base_port=job["port"], seed=job["seed"])
        self.name = _only(self.env.external_brain_names, job["behavior"])
        brain = self.env.brains[self.name]
        size, real = brain.vector_action_space_size, brain.vector_action_space_type == "continuous"
        self.reals, self.branches = size * real, (size,) * (not real)
        self._settings = {"train_mode": not job["real_time"], "config": job["parameters"]}
        self._last: dict[int, list[np.ndarray]] = {}
        self._info = self.env.reset(**self._settings)[self.name]

    def events(self) -> list[Event]:
        info, events = self._info, []
        for agent, reward, done, cut in zip(
            info.agents, info.rewards, info.local_done, info.max_reached, strict=True
        ):
            if (done or self.env.global_done) and agent in self._last:
                kind = INTERRUPTED if cut or not done else TERMINATED
                events.append((agent, kind, reward, self._last.pop(agent)))
        if self.env.global_done or (events and not self._last):
            events += [(agent, INTERRUPTED, 0.0, seen) for agent, seen in self._last.items()]
            self._last.clear()
            info = self.env.reset(**self._settings)[self.name]
        for row, (agent, reward) in enumerate(zip(info.agents, info.rewards, strict=True)):
            self._last[agent] = [
                x[row] for x in (info.vector_observations, *info.visual_observations)
            ]
            events.append((agent, ASKS, reward, self._last[agent]))
        return events

    def step(self, actions: np.ndarray | None) -> None:
        self._info = self.env.step({} if actions is None else {self.name: actions})[self.name]


def _until_asked(client: MLAgents | UnityAgents, wanted: str) -> tuple[Any, ...]:
    """Runs the scene until an agent asks. Returns the events' columns, with sensors as batches."""
    events = client.events()
    while not (events and events[-1][1] == ASKS):
        client.step(None)
        events += client.events()
    *columns, seen = zip(*events, strict=True)
    sensors = []
    for values in map(np.array, zip(*seen, strict=True)):
        if values.ndim < 4 and wanted != "pixels" and values.size:
            sensors.append(values.astype(np.float32))
        elif values.ndim == 4 and wanted != "vector":
            if not 0 <= values.min() <= values.max() <= 1:
                raise LookupError("a visual sensor gave values outside 0 to 1")
            sensors.append((values * 255).round().astype(np.uint8))
    if not sensors:
        raise LookupError(f"env.unity.observations: the agents have no sensor for '{wanted}'")
    return *columns, sensors


def _end(connection: Connection, last_word: str | int | None) -> None:
    if last_word is not None:
        with suppress(OSError):
            connection.send(last_word)
    os.killpg(0, signal.SIGKILL)


def _end_with_parent(connection: Connection) -> None:
    os.read(0, 1)  # The parent holds the other end, and never writes.
    _end(connection, None)


def _start_player_with_server(command: list[str], port: int, connection: Connection) -> None:
    """Both clients would listen on every interface, and neither notices at once a player's end."""
    import grpc

    make = grpc.server

    def server(thread_pool: Any, **_: Any) -> Any:
        options = {"grpc.so_reuseport": 0, "grpc.max_receive_message_length": -1}
        made = make(thread_pool, options=list(options.items()))
        listen, start = made.add_insecure_port, made.start

        def start_both() -> None:
            start()
            player = subprocess.Popen(command, stdin=subprocess.DEVNULL)
            threading.Thread(target=lambda: _end(connection, player.wait()), daemon=True).start()

        made.add_insecure_port, made.start = lambda _: listen(f"127.0.0.1:{port}"), start_both
        return made

    grpc.server = server


def main(connection: Connection) -> None:
    """Replies are tuples. A text is an error, and a number the player's exit status."""
    threading.Thread(target=_end_with_parent, args=[connection], daemon=True).start()
    try:
        job = connection.recv()
        kind = MLAgents if job["client"] == "mlagents" else UnityAgents
        command = [*job["command"], kind.port_flag, str(job["port"])]
        _start_player_with_server(command, job["port"], connection)
        client = kind(job)
        connection.send((client.reals, client.branches))
        while True:
            connection.send(_until_asked(client, job["observations"]))
            if (actions := connection.recv()) is None:
                client.env.close()
                threading.Event().wait()  # For the player to quit, which ends the group.
            client.step(np.array(actions))
    except BaseException as error:  # A client raises KeyboardInterrupt when its player quits.
        _end(connection, str(error) if type(error) is LookupError else traceback.format_exc())


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
