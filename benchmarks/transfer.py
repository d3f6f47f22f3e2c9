"""The transfer studies, from finished policies. The same command carries on after a stop."""

import argparse
from pathlib import Path

from catalogue import CHECKOUT
from rlpipe.files import read_json
from rlpipe_flows.params_file import read_params
from scratch import Scratch

# The source, target, arm and number of seeds.
STUDIES = {
    "mirrored": ("pong_source", "pong_short_mirrored", "full", 5),
    "demonstrations": ("pong_bc", "pong_short", "imitate", 3),
    "games": ("breakout_source", "pong_short", "full", 3),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the project to make, or to carry on with")
    parser.add_argument("pong", type=Path, help="a `compact` policy for Pong at 42x42")
    parser.add_argument("breakout", type=Path, help="likewise for Breakout")
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    arguments = parser.parse_args()

    params, project = read_params(CHECKOUT / "params.yaml")[0], Scratch(arguments.folder.resolve())
    for game in ("pong", "breakout"):
        policy = str(getattr(arguments, game).resolve())
        evaluate = {"episodes": 1, "epsilon": 0.01}
        params["experiments"][f"{game}_source"] = {"from": policy, "evaluate": evaluate}
    params["experiments"]["pong_bc"]["evaluate"] = {"episodes": 6}
    if not (project.root / "dvc.yaml").exists():
        project.init(params)
    for name in arguments.studies:
        source, target, arm, seeds = STUDIES[name]
        if source == "pong_bc" and not (project.root / "demos" / "pong").exists():
            recording = str(arguments.pong.resolve()), "demos/pong", "--episodes=30"
            print(project.call("rlpipe", "record", *recording, "--epsilon=0.02"))
        transfer = {"sources": [source], "targets": [target], "arms": [arm]}
        run = {"experiments": [source, target], "seeds": list(range(seeds)), "transfer": transfer}
        project.write(params | {"run": run})
        print(project.call("rlpipe", "run").rpartition("\n\n")[2])
        (found,) = read_json(project.root / "models" / "report" / "summary.json")["transfers"]
        print(*(f"{name} {key}: {value}" for key, value in found.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main()
