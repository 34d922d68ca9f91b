"""Middleware that stops other sites, machines and users of this machine from reading or steering a run."""

import hmac
from dataclasses import dataclass
from functools import cached_property

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    # The code editor adds styles of its own. No script runs but those of the package.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@dataclass
class Guard:
    """Refuses every request without the token, which comes once in the address and then as a cookie.

    A browser sends a cookie to every port of the host, and so to other users' servers. The page therefore
    lives under a path that they cannot guess, and the cookie is for that path alone.
    """

    app: ASGIApp
    token: str

    @cached_property
    def _folder(self) -> str:
        return hmac.new(self.token.encode(), b"path", "sha256").hexdigest()[:32]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._intercept(Request(scope)) or self.app
        await app({**scope, "root_path": f"/{self._folder}"}, receive, marked)

    def _intercept(self, request: Request) -> Response | None:
        headers, path, home = request.headers, request.scope["path"], f"/{self._folder}/"
        is_inside = _same(path[: len(home)], home)
        is_link = request.method == "GET" and path == (home if is_inside else "/")
        host = headers.get("host", "")
        is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_link
        if is_foreign or headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return _refusal("Another site may not use this server.")
        cookie = f"ulmus-{self._folder}"
        if is_link and _same(request.query_params.get("token", ""), self.token):
            if not is_inside:
                return RedirectResponse(f".{home}?token={self.token}", 303)
            response = RedirectResponse("./", 303)  # which takes it out of the address bar
            # With no path, a browser takes that of this request, with any prefix that a proxy adds.
            response.set_cookie(cookie, self.token, path=None, httponly=True, samesite="lax")
            return response
        if is_inside and _same(request.cookies.get(cookie, ""), self.token):
            return None
        return _refusal("This server needs its token. Open the address that `ulmus ui` printed.")


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _refusal(reason: str) -> Response:
    return PlainTextResponse(reason, 403)
