"""The `rlpipe` command. A command's module is imported only when it runs."""

import argparse
import errno
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from rlpipe import __version__
from rlpipe.errors import Interrupted, RlpipeError
from rlpipe_flows.loading import loading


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

    command("status", "Show what would run or resume, and why.", True)
    command(
        "accept", "Keep existing results and checkpoints after a harmless edit or upgrade.", True
    )

    record = command("record", "Store a policy's episodes as a Minari dataset.", True)
    record.add_argument(
        "source", metavar="POLICY", help="a run's name, a policy file or a models:/ URI"
    )
    record.add_argument("folder", type=Path, metavar="DIR", help="the new dataset's folder")
    record.add_argument("--episodes", type=int, default=20, help="default: %(default)s")
    record.add_argument(
        "--epsilon", type=float, default=0.0, help="chance of a random action; default: 0"
    )
    record.add_argument(
        "--seed", type=int, default=0, help="chooses the episodes, and a named run's policy"
    )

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
