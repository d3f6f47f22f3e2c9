"""Features whose libraries are optional."""

from importlib.util import find_spec

from rlpipe.errors import RlpipeError


def require_extra(feature: str, extra: str, module: str) -> None:
    if not find_spec(module):
        raise RlpipeError(
            f"{feature} needs rlpipe's extra `{extra}`: pip install {module.replace('_', '-')}"
        )
