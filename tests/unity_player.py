"""A stand-in for a Unity player, which speaks either client's protocol over gRPC.

An agent sees (goal, its number, the steps it has taken). The goal is -1 or 1, drawn afresh for each
decision, and matching it pays 1. Agent i's episodes last 4 + i decisions, and end by a time limit
if i is odd. The settings are in scene.json, in the player's data folder.
"""

import io
import json
import os
import random
import sys
import time
from pathlib import Path

import grpc
from PIL import Image

DATA = Path(sys.argv[0].removesuffix(".x86_64") + "_Data")
SCENE = json.loads((DATA / "scene.json").read_text())
CONTINUOUS, BRANCHES = SCENE.get("continuous"), SCENE.get("branches", [2])
RESET = 1


class Agent:
    def __init__(self, number, period, rng):
        self.number, self.period, self.rng = number, period, rng
        self.id, self.prize = number, 1.0
        self.begin()

    def begin(self):
        self.steps, self.reward, self.goal = 0, 0.0, self.rng.choice([-1, 1])

    def act(self, action):
        wanted = self.goal / 2 if CONTINUOUS else (self.goal > 0)
        self.reward = self.prize * (1 - min(1, abs(action[-1] - wanted)))
        self.steps, self.goal = self.steps + 1, self.rng.choice([-1, 1])

    def done(self):
        return self.steps == SCENE.get("length", 4 + self.number)

    def info(self):
        cut = self.done() and self.number % 2 == 1
        return {"id": self.id, "reward": self.reward, "done": self.done(), "max_step_reached": cut}

    def vector(self):
        return [self.goal, self.number, self.steps]

    def png(self):
        file = io.BytesIO()
        Image.new("RGB", (24, 20), (200 if self.goal > 0 else 0, 7, 9)).save(file, "png")
        return file.getvalue()


class Current:
    def __init__(self, channel):
        from mlagents_envs.communicator_objects import unity_message_pb2 as messages
        from mlagents_envs.communicator_objects import unity_to_external_pb2_grpc as service

        self.stub = service.UnityToExternalProtoStub(channel)
        self.message = messages.UnityMessageProto
        self.greeting = {
            "communication_version": "1.5.0",
            "capabilities": {"baseRLCapabilities": 1},
        }

    def report(self, agent, infos):
        """An episode's end is told at once, and the next one asks when its turn comes."""
        sensors = [{"shape": [3], "float_data": {"data": agent.vector()}}]
        if SCENE.get("camera"):
            picture = {"compression_type": 1, "compressed_data": agent.png()}
            sensors.append({"shape": [3, 20, 24], **picture})
        infos.append(agent.info() | {"observations": sensors})
        if agent.done():
            agent.id += 100
            agent.begin()

    def output(self, infos):
        actions = {"discrete_branch_sizes": BRANCHES, "num_discrete_actions": len(BRANCHES)}
        actions = {"num_continuous_actions": 1} if CONTINUOUS else actions
        brains = [{"brain_name": "Seeker", "action_spec": actions}]
        return {"rl_initialization_output": {"brain_parameters": brains}}

    def actions(self, given):
        return [list(x.continuous_actions or x.discrete_actions) for x in given]


class Legacy:
    def __init__(self, channel):
        from communicator_objects import UnityMessage, UnityToExternalStub

        self.stub, self.message = UnityToExternalStub(channel), UnityMessage
        brain = {
            "brain_name": "Seeker",
            "brain_type": 2,
            "vector_observation_size": 3,
            "vector_observation_space_type": 1,
            "vector_action_size": 1 if CONTINUOUS else 2,
            "vector_action_space_type": int(bool(CONTINUOUS)),
            "camera_resolutions": [{"width": 24, "height": 20}] * SCENE.get("camera", 0),
        }
        parameters = {"environment_parameters": {"float_parameters": {"prize": 1}}}
        self.greeting = {"version": "API-4", "brain_parameters": [brain], **parameters}

    def report(self, agent, infos):
        """As in ML-Agents 0.4, `done` comes with the next episode's first observation."""
        info = agent.info()
        if agent.done():
            agent.begin()
        info["visual_observations"] = [agent.png()] * SCENE.get("camera", 0)
        infos.append(info | {"stacked_vector_observation": agent.vector()})

    def output(self, infos):
        over = "length" in SCENE and all(info["done"] for info in infos)
        return {"rl_output": {"global_done": over}}

    def actions(self, given):
        return [list(x.vector_actions) for x in given]


def main():
    legacy = SCENE["client"] == "unityagents"
    port = sys.argv[sys.argv.index("--port" if legacy else "--mlagents-port") + 1]
    channel = grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])
    speaker = (Legacy if legacy else Current)(channel)

    def exchange(output, infos=()):
        message = speaker.message(header={"status": 200}, unity_output=output)
        for info in infos:
            message.unity_output.rl_output.agentInfos["Seeker"].value.add(**info)
        reply = speaker.stub.Exchange(message)
        if reply.header.status != 200:
            sys.exit()
        return reply.unity_input

    (DATA / "Timers").mkdir(exist_ok=True)  # A real player writes here too.
    (DATA / "Timers" / f"{os.getpid()}.json").write_text(json.dumps(sys.argv))
    greeted = exchange({"rl_initialization_output": speaker.greeting})
    rng = random.Random(greeted.rl_initialization_input.seed)
    agents = [Agent(*pair, rng) for pair in enumerate(SCENE["periods"])]
    order, asked, tick, exchanges = exchange({}).rl_input, [], 0, 0
    while True:
        if (exchanges := exchanges + 1) == SCENE.get("dies_at"):
            sys.exit("NullReferenceException in Seeker")
        if exchanges == SCENE.get("hangs_at"):
            time.sleep(600)
        if order.command == RESET:
            tick = -1
            for agent in agents:
                agent.begin()
                if legacy:
                    agent.prize = order.environment_parameters.float_parameters.get("prize", 1)
        elif asked:
            given = speaker.actions(order.agent_actions["Seeker"].value)
            for agent, action in zip(asked, given, strict=True):
                agent.act(action)
        infos = []
        while not infos:
            tick += 1
            for agent in agents:
                if agent.done() and not legacy:
                    speaker.report(agent, infos)
            for agent in (asked := [x for x in agents if tick % x.period == 0]):
                speaker.report(agent, infos)
        order = exchange(speaker.output(infos), infos).rl_input


if __name__ == "__main__":
    main()
