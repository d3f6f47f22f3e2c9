"""Where Prefect keeps its state. It reads this on import."""

import os

from rlpipe_flows.project import Project


def configure_prefect(project: Project) -> None:
    """What the user has set stays."""
    for name, value in {
        "PREFECT_HOME": str(project.state / "prefect"),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": "http://127.0.0.1",  # And not every site.
        "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
    }.items():
        os.environ.setdefault(name, value)
