"""The `rlpipe` command. A command's module is imported only when it runs."""

import argparse
import errno
import importlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from rlpipe import __version__
from rlpipe.errors import Interrupted, RlpipeError
from rlpipe_flows.loading import loading


def _within(kind: type, least: int, most: int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) <= most:
            raise argparse.ArgumentTypeError(f"should be from {least} to {most:,}; got {text}")
        return value

    return number


def _add_policy(command: argparse.ArgumentParser, required: bool = True) -> None:
    command.add_argument(
        "source",
        nargs=None if required else "?",
        metavar="POLICY",
        help="a run's name, a policy file or a models:/ URI"
        + "; default: the latest" * (not required),
    )
    command.add_argument("--seed", type=int, help="a run's seed; default: its lowest")
    command.add_argument(
        "--checkpoint", nargs="?", const="?", help="a step, best or last; alone, it lists them"
    )


def _add_episodes(command: argparse.ArgumentParser, usual: int) -> None:
    command.add_argument(
        "--episodes", type=_within(int, 1, 10**6), default=usual, help="default: %(default)s"
    )
    command.add_argument(
        "--epsilon", type=_within(float, 0, 1), default=0.0, help="chance of a random action"
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rlpipe", description="Train, evaluate, transfer and register agents from params.yaml."
    )
    parser.add_argument("--version", action="version", version=f"rlpipe {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str, takes_id: bool = False) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=text, description=text)
        if takes_id:
            added.add_argument(
                "--id", dest="workspace_id", help="a workspace id that `rlpipe run` printed"
            )
        return added

    command("init", "Create a project.").add_argument("folder", type=Path, metavar="DIR")

    run = command("run", "Run the pipeline as a Prefect flow, several stages at once.", True)
    run.add_argument("experiments", nargs="*", metavar="EXPERIMENT", help="default: those in `run`")
    run.add_argument("--seeds", nargs="+", type=int, default=[], metavar="SEED")
    run.add_argument(
        "--set",
        dest="overrides",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override experiments.pong.agent.lr, or agent.lr in every experiment that runs",
    )

    sweep = command("sweep", "Search settings with Optuna, and measure the best on fresh seeds.")
    sweep.add_argument("name", metavar="NAME", help="an entry of `sweeps` in params.yaml")
    for added in (run, sweep):
        added.add_argument(
            "--ray",
            dest="ray_address",
            metavar="ADDRESS",
            help="train and evaluate on a Ray cluster: HOST:PORT, ray://HOST:PORT or auto",
        )

    command("status", "Show what would run or resume, and why.", True)
    command(
        "accept", "Keep existing results and checkpoints after a harmless edit or upgrade.", True
    )

    ui = command("ui", "Serve Prefect's and MLflow's pages on this machine.")
    for name, port in (("prefect", 4200), ("mlflow", 5000)):
        ui.add_argument(
            f"--{name}-port", type=_within(int, 1, 65535), help=f"default: {port}, or a free one"
        )
    command("report", "Build the report from what has been trained so far.", True)

    compare = command("compare", "Rank runs or registry versions, with intervals.", True)
    compare.add_argument("names", nargs="+", metavar="NAME", help="RUN, ID:RUN or a models:/ URI")
    compare.add_argument("--seeds", nargs="+", type=int, default=[], metavar="SEED")

    promote = command("promote", "Make a version the champion if it plays better.", True)
    promote.add_argument("source", metavar="CANDIDATE", help="a run's name or a models:/ URI")
    promote.add_argument("--seed", type=int, help="a run's seed")
    promote.add_argument(
        "--episodes", type=_within(int, 3, 10**6), help="default: evaluate.episodes, or at least 30"
    )

    _add_policy(play := command("play", "Watch or film a policy.", True), required=False)
    _add_episodes(play, 1)
    play.add_argument("--film", type=Path, metavar="FILE", help="write an .mp4, .webm or .gif")

    _add_policy(export := command("export", "Write a policy as ONNX.", True))
    export.add_argument("file", type=Path, metavar="FILE", help="the .onnx file to write")

    _add_policy(record := command("record", "Store a policy's episodes as a Minari dataset.", True))
    _add_episodes(record, 20)
    record.add_argument("folder", type=Path, metavar="DIR", help="the new dataset's folder")

    command("unity", "Install Unity's ML-Agents clients under an interpreter of their own.")

    clean = command("clean", "Free working state.")
    clean.add_argument(
        "--all", dest="everything", action="store_true", help="unfinished runs and kept replays too"
    )
    clean.add_argument("--yes", action="store_true", help="do not ask")

    stage = command("stage", "Run one stage; dvc.yaml calls this.")
    stage.add_argument(
        "kind", choices="plan probe resolve warmup train evaluate report register".split()
    )
    stage.add_argument("name", nargs="?", default="")
    stage.add_argument("seed", nargs="?", type=int, default=0)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(_parser().parse_args(argv))
    try:
        with loading():
            command = importlib.import_module(f"rlpipe_flows.commands.{arguments.pop('command')}")
        command.main(**arguments)
    except (Interrupted, KeyboardInterrupt) as error:
        print(f"rlpipe: {str(error) or 'interrupted'}", file=sys.stderr)
        return 130
    except (RlpipeError, OSError) as error:
        full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        advice = ". Free some space (see `rlpipe clean`), then run the same command." * full
        print(f"rlpipe: {error}{advice}", file=sys.stderr)
        return 1
    return 0
