"""The review page's server. It listens on 127.0.0.1, and answers only its own page."""

import secrets
import socket
from collections.abc import Callable
from contextlib import suppress

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route

from reeval_pipeline.errors import TraceError, UsageError
from reeval_pipeline.review.desk import Answer, Desk
from reeval_pipeline.review.queues import Queue

_HOSTS = ("127.0.0.1", "localhost")


def serve(desk: Desk, port: int, announce: Callable[[str], None]) -> None:
    """Until it is interrupted. `announce` is given the page's address."""
    try:
        listener = socket.create_server((_HOSTS[0], port))
    except OSError as error:
        raise UsageError(f"cannot listen on port {port}: {error.strerror}; choose another with --port") from None
    # In the path, and not in a cookie, which a browser would send to every other port of this host too.
    token = secrets.token_urlsafe()
    server = uvicorn.Server(uvicorn.Config(_app(desk, token), log_level="warning", lifespan="off", ws="none"))
    with listener, suppress(KeyboardInterrupt):
        announce(f"http://{_HOSTS[0]}:{listener.getsockname()[1]}/{token}/")
        server.run([listener])


def _app(desk: Desk, token: str) -> Starlette:
    """The handlers never wait while they use the desk, so it serves one of them at a time."""
    nonce = secrets.token_urlsafe()
    headers = {
        "Content-Security-Policy": f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        "Cache-Control": "no-store",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }

    async def guard(request: Request, call: RequestResponseEndpoint) -> Response:
        if not _is_ours(request, token):
            return PlainTextResponse("Open the address that `reeval-pipeline review` printed.", 403)
        response = await call(request)
        response.headers.update(headers)
        return response

    async def page(request: Request) -> Response:
        return _html(desk.page(nonce))

    async def item(request: Request) -> Response:
        queue = msgspec.convert(request.path_params["queue"], Queue)
        return _html(desk.item(queue, request.path_params["at"]))

    async def state(request: Request) -> Response:
        return _json(desk.state())

    async def answer(request: Request) -> Response:
        desk.answer(msgspec.json.decode(await request.body(), type=Answer))
        return _json(desk.state())

    async def undo(request: Request) -> Response:
        return _json({"undone": desk.undo()} | desk.state())

    async def restore(request: Request) -> Response:
        desk.restore()
        return _json(desk.state())

    async def refuse(request: Request, error: Exception) -> Response:
        return PlainTextResponse(desk.redact(str(error)), 400 if isinstance(error, msgspec.DecodeError) else 409)

    routes = [Route("/", page), Route("/state", state), Route("/items/{queue}/{at:int}", item)]
    routes += [Route(f"/{action.__name__}", action, methods=["POST"]) for action in (answer, undo, restore)]
    return Starlette(
        routes=[Mount(f"/{token}", routes=routes)],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)],
        exception_handlers=dict.fromkeys((UsageError, TraceError, OSError, msgspec.DecodeError), refuse),
    )


def _is_ours(request: Request, token: str) -> bool:
    """The host stops a rebound DNS name, the origin another site's script, and the token anyone on this machine."""
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    given = request.scope["path"].removeprefix("/").partition("/")[0]
    return (
        host.partition(":")[0] in _HOSTS
        and (origin == f"http://{host}" or (origin is None and request.method == "GET"))
        and secrets.compare_digest(given.encode(errors="replace"), token.encode())
    )


def _html(text: str) -> Response:
    return Response(text.encode(errors="replace"), media_type="text/html")


def _json(data: object) -> Response:
    return Response(msgspec.json.encode(data), media_type="application/json")
