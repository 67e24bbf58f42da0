"""The HTTP server: who may ask, and how much."""

import base64
import contextlib
import hmac
import ipaddress
import logging
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from streamfit.errors import StreamfitError
from streamfit.limits import HTTP_BODY_BYTES
from streamfit.monitor.options import Serving
from streamfit.monitor.routes import OPEN_PATHS, RefusedError, Reply, Routes
from streamfit.monitor.status import Status
from streamfit.secrets import secret

log = logging.getLogger(__name__)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_MOST_CONNECTIONS = 256


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, address: tuple[str, int], routes: Routes, token: str | None) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, _Handler)
        self.routes, self.token, self.on_loopback = routes, token, _is_loopback(str(self.server_address[0]))

    def verify_request(self, _request: Any, _address: Any) -> bool:
        return threading.active_count() < _MOST_CONNECTIONS

    def handle_error(self, _request: Any, _address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client may hang up at any time
            log.exception("An HTTP request failed.")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version, timeout, disable_nagle_algorithm, wbufsize = "HTTP/1.1", 20, True, -1

    def _check_access(self) -> None:
        if self.server.token:
            scheme, _, given = self.headers.get("Authorization", "").encode("latin-1").partition(b" ")
            if scheme.lower() == b"basic":  # what a browser asks its user for; any user name will do
                with contextlib.suppress(ValueError):
                    given = base64.b64decode(given).partition(b":")[2]
            if not hmac.compare_digest(given, self.server.token.encode()):
                raise RefusedError(HTTPStatus.UNAUTHORIZED, "Send the token as Authorization: Bearer TOKEN.")
        elif not self.server.on_loopback:
            raise RefusedError(HTTPStatus.FORBIDDEN, "Off loopback this needs a token: set STREAMFIT_HTTP_TOKEN.")
        elif not _is_loopback(urlsplit(f"//{self.headers.get('Host', 'localhost')}").hostname):
            # Otherwise any web page could read the model, by pointing its own name at 127.0.0.1.
            raise RefusedError(HTTPStatus.FORBIDDEN, "Without a token, ask for localhost or 127.0.0.1 by that name.")

    def _body(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not length.isdecimal():
            raise RefusedError(HTTPStatus.LENGTH_REQUIRED, "Send a Content-Length.")
        if len(length) > 10 or int(length) > HTTP_BODY_BYTES:
            raise RefusedError(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"Send at most {HTTP_BODY_BYTES:,} bytes at a time."
            )
        if self.headers.get("Expect", "").lower() == "100-continue":
            super().handle_expect_100()
            self.wfile.flush()
        return self.rfile.read(int(length))

    def handle_expect_100(self) -> bool:
        return True  # answered in `_body`, once the request is known to be acceptable

    def _serve(self) -> None:
        unread = True
        try:
            url = urlsplit(self.path)
            if url.path not in OPEN_PATHS:
                self._check_access()
            body, unread = self._body(), False
            query = dict(parse_qsl(url.query, keep_blank_values=True))
            reply = self.server.routes.reply(self.command.replace("HEAD", "GET"), url.path, query, body)
        except RefusedError as refusal:
            reply = refusal.reply
        self._send(reply, closing=unread)

    def _send(self, reply: Reply, *, closing: bool) -> None:
        headers = _HEADERS | {"Content-Type": reply.kind, "Content-Length": str(len(reply.body))}
        if reply.status == HTTPStatus.UNAUTHORIZED:
            headers["WWW-Authenticate"] = 'Basic realm="streamfit"'
        self.send_response_only(reply.status)
        for name, value in (headers | ({"Connection": "close"} if closing else {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else reply.body)
        if closing:  # take some of what is still coming, or the client would see a reset and not the reason
            self.wfile.flush()
            self.connection.shutdown(socket.SHUT_WR)
            self.connection.settimeout(1)
            self.rfile.read(16 * HTTP_BODY_BYTES)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_PATCH = _serve  # noqa: N815

    def log_message(self, *_arguments: Any) -> None:
        pass


@contextlib.contextmanager
def serve(status: Status, options: Serving) -> Iterator[str | None]:
    """Serves on a thread for as long as the context lasts, and gives the address."""
    if not (address := options.address):
        yield None
        return
    routes, token = Routes(status), secret("HTTP_TOKEN", options.http_token_file)
    try:
        server = _Server(address, routes, token)
    except OSError as error:
        if options.http:
            raise StreamfitError(f"--http: cannot listen on {options.http}: {error.strerror}.") from None
        server = _Server((address[0], 0), routes, token)  # a second worker on one machine
    threading.Thread(target=server.serve_forever, daemon=True).start()
    host = f"[{address[0]}]" if ":" in address[0] else address[0]
    with server:
        try:
            yield f"http://{host}:{server.server_address[1]}"
        finally:
            server.shutdown()
