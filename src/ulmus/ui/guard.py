"""Keeping other sites, other machines and this machine's other users from reading or steering a run."""

import hmac
from dataclasses import dataclass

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
    """Refuses every request without the token, which comes once in the address and then as a cookie."""

    app: ASGIApp
    token: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (self._intercept(Request(scope)) or self.app)(scope, receive, marked)

    def _intercept(self, request: Request) -> Response | None:
        headers, is_link = request.headers, request.method == "GET" and request.scope["path"] == "/"
        host = headers.get("host", "")
        is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_link
        if is_foreign or headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return _refusal("Another site may not use this server.")
        cookie = f"ulmus-{(request.scope['server'] or ('', 0))[1]}"  # a browser shares cookies among ports
        if is_link and self._is_token(request.query_params.get("token", "")):
            response = RedirectResponse("./", 303)  # which takes it out of the address bar
            response.set_cookie(cookie, self.token, httponly=True, samesite="lax")
            return response
        if self._is_token(request.cookies.get(cookie, "")):
            return None
        return _refusal("This server needs its token. Open the address that `ulmus ui` printed.")

    def _is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), self.token.encode())


def _refusal(reason: str) -> Response:
    return PlainTextResponse(reason, 403)
