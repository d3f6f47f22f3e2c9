"""Matching a stage's needs with what the nodes have."""

from dataclasses import dataclass

from rlpipe.errors import RlpipeError
from rlpipe.params import Json
from rlpipe.stages.params import Needs
from rlpipe_flows.console import size_text


@dataclass(frozen=True)
class Offers:
    nodes: list[dict[str, float]]
    """Ray's resources."""
    share_state: bool

    def total(self, resource: str) -> int:
        return int(sum(node.get(resource, 0) for node in self.nodes))

    def summary(self) -> str:
        counts = {"node": len(self.nodes), "CPU": self.total("CPU"), "GPU": self.total("GPU")}
        nodes, cpus, gpus = (
            f"{count} {name}{'s' * (count != 1)}" for name, count in counts.items()
        )
        fate = "resumes from its checkpoint"
        if not self.share_state:
            fate = "starts again, since RLPIPE_STATE_DIR is not on storage that they all see"
        return f"Ray has {nodes}, with {cpus} and {gpus}. An interrupted stage {fate}."

    def request(self, stage: str, needs: Needs) -> Json:
        """What to ask Ray for. A stage with more threads than any node has CPUs gets a node."""
        if needs.device.startswith("cuda:"):
            raise RlpipeError(f"{stage}: Ray chooses the GPU, so set train.device to cuda or auto")
        if needs.keeps_checkpoints and not self.share_state:
            raise RlpipeError(
                f"{stage}: train.keep_replay needs RLPIPE_STATE_DIR on storage that every node sees"
            )
        gpus = int(needs.device == "cuda" or (needs.device == "auto" and self.total("GPU") > 0))
        if not (nodes := [x for x in self.nodes if x.get("GPU", 0) >= gpus]):
            raise RlpipeError(f"{stage}: train.device is cuda, and no node has a GPU")
        if not (cpus := [x["CPU"] for x in nodes if x["memory"] >= needs.memory_bytes]):
            raise RlpipeError(
                f"{stage} needs {size_text(needs.memory_bytes)} of memory, and no node"
                f"{' with a GPU' * gpus} offers more than "
                f"{size_text(max(x['memory'] for x in nodes))}. Lower agent.replay_capacity."
            )
        cores = min(needs.threads, max(cpus))
        return {"num_cpus": cores, "num_gpus": gpus, "memory": needs.memory_bytes}
