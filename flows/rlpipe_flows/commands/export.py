"""`rlpipe export`."""

from pathlib import Path

from rlpipe.errors import RlpipeError
from rlpipe_flows.policies import opened


def main(
    source: str, file: Path, seed: int | None, checkpoint: str | None, workspace_id: str | None
) -> None:
    if file.suffix.lower() != ".onnx":
        raise RlpipeError(f"{file}: the file's name should end in .onnx")
    place = file.resolve()
    with opened(source, seed, checkpoint, workspace_id) as (policy, _):
        from rlpipe.export import export_onnx

        print(*export_onnx(policy, place), f"Wrote {file}.", sep="\n")
