"""Locks between processes, which the system releases when their holder dies."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from rlpipe.monitor import Monitor
from rlpipe_flows.project import Project


@contextmanager
def holding(project: Project, name: str, monitor: Monitor, waiting_for: str) -> Iterator[None]:
    """Wait for the lock, and say so if it is taken."""
    lock = FileLock(project.lock_path(name))
    if is_held(project, name):
        monitor.note(f"Waiting for {waiting_for}.")
    try:
        lock.acquire(cancel_check=lambda: monitor.stop_requested)
    except Timeout:
        monitor.check_stop()
        raise
    try:
        yield
    finally:
        lock.release()


@contextmanager
def if_free(project: Project, name: str) -> Iterator[bool]:
    """Hold the lock if nobody else does; yields whether that is so."""
    lock = FileLock(project.lock_path(name))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()


def is_held(project: Project, name: str) -> bool:
    with if_free(project, name) as free:
        return not free


@contextmanager
def first_free(project: Project, name: str) -> Iterator[int]:
    """Hold the lowest number of that name which no other process holds."""
    for number in itertools.count():
        with if_free(project, f"{name}-{number}") as free:
            if free:
                yield number
                return
