"""Prefect's server, for pages of its own origin alone.

As it comes, any site that the user visits could post it a flow to run. A `private` one has no
pages, and serves one command.
"""

import sys

import uvicorn
from prefect.server.api.server import create_app
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from rlpipe_flows.ui.addresses import HOST


def own_pages_only(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            host = headers.get("host", "")
            local = host.partition(":")[0] in (HOST, "localhost")
            if not local or headers.get("origin", f"http://{host}") != f"http://{host}":
                refusal = PlainTextResponse("This server answers only its own pages.", 403)
                return await refusal(scope, receive, send)
        await app(scope, receive, send)

    return guarded


if __name__ == "__main__":
    uvicorn.run(
        own_pages_only(create_app(ephemeral="private" in sys.argv, final=True)),
        host=HOST,
        port=int(sys.argv[1]),
        log_level="warning",
        timeout_graceful_shutdown=2,
    )
