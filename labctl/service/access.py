"""Authentication and size limits. Every request passes `AccessMiddleware` before its body is read."""

import hmac
import json
import secrets
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD_BYTES = 200 * 10**6
MAX_JSON_BYTES = 10**6
LINK_LIFETIME_S = 3600
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")

SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class AccessPolicy:
    """The bearer `token`, and the lower-case `hosts` that a request's Host header may name."""

    token: str = field(repr=False)
    hosts: Collection[str] = LOOPBACK_HOSTS
    _signing_key: bytes = field(default_factory=secrets.token_bytes, repr=False)

    def create_signed_link(self, path: str) -> str:
        """Return a URL that allows GET of `path` without the token, for `LINK_LIFETIME_S` seconds."""
        expires = str(int(time.time()) + LINK_LIFETIME_S)
        return f"{quote(path)}?expires={expires}&signature={self._compute_signature(path, expires)}"

    def authorize_request(self, scope: Scope) -> None:
        """Raise `HTTPException` unless the Host, Origin, credentials and path in the ASGI `scope` are valid."""
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        name, _, port = host.rpartition(":")
        if (name if port.isdigit() else host) not in self.hosts:
            raise HTTPException(403, f"the Host {host[:80]!r} is not a name of this service; add it with --allow-host")
        if any(origin.lower() not in (f"http://{host}", f"https://{host}") for origin in headers.getlist("origin")):
            raise HTTPException(403, "the Origin header does not match Host; cross-origin requests are refused")
        # The static files and the API's description hold no data, and a browser must load them first.
        is_public = scope["path"] in ("/", "/openapi.json") or scope["path"].startswith("/page/")
        if not (is_public or self._has_token(headers) or self._has_signature(scope)):
            raise HTTPException(
                401,
                "the token is missing or wrong, or the link has expired; "
                "send the token that labctl serve printed, as Authorization: Bearer TOKEN",
                {"WWW-Authenticate": "Bearer"},
            )
        if ".." in scope["path"] or not scope["path"].isprintable():
            raise HTTPException(400, "a URL may contain neither '..' nor control characters")

    def _has_token(self, headers: Headers) -> bool:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode(), self.token.encode())

    def _has_signature(self, scope: Scope) -> bool:
        query = QueryParams(scope["query_string"])
        expires, signature = query.get("expires", ""), query.get("signature", "")
        is_signed = hmac.compare_digest(signature.encode(), self._compute_signature(scope["path"], expires).encode())
        return is_signed and scope["method"] == "GET" and time.time() < int(expires)

    def _compute_signature(self, path: str, expires: str) -> str:
        return hmac.new(self._signing_key, json.dumps([path, expires]).encode(), "sha256").hexdigest()


@dataclass(frozen=True)
class AccessMiddleware:
    """Enforces `policy` and the body size limits in front of `app`. Only `upload_paths` take large bodies."""

    app: ASGIApp
    policy: AccessPolicy
    upload_paths: Collection[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        max_bytes = MAX_UPLOAD_BYTES if scope["path"] in self.upload_paths else MAX_JSON_BYTES
        try:
            self.policy.authorize_request(scope)
            _validate_body_size(int(Headers(scope=scope).get("content-length", 0)), max_bytes)
        except HTTPException as error:
            await make_error_response(error.status_code, error.detail, error.headers)(scope, receive, send_with_headers)
        else:
            await self.app(scope, _limit_body_size(receive, max_bytes), send_with_headers)


def make_error_response(status_code: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """Return the response `{"error": message}`, with `message` on one line."""
    return Response(json.dumps({"error": " ".join(message.splitlines())}), status_code, headers, "application/json")


def _limit_body_size(receive: Receive, max_bytes: int) -> Receive:
    """Count the body as it streams in, since a chunked request has no Content-Length."""
    byte_count = 0

    async def receive_and_count() -> Message:
        nonlocal byte_count
        message = await receive()
        byte_count += len(message.get("body", b""))
        _validate_body_size(byte_count, max_bytes)
        return message

    return receive_and_count


def _validate_body_size(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise HTTPException(
            413, f"the request exceeds the maximum of {max_bytes // 10**6} MB; use the command line for larger input"
        )
