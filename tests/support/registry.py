"""A real schema registry; and a stand-in for what that one lacks: logins, TLS, GUIDs, and answers that are wrong."""

import contextlib
import http.server
import json
import signal
import subprocess
import threading

from tests.support.kafka import ROOT, fetch, free_port, once_it_answers


class Apicurio:
    def __init__(self, folder):
        self.log, self.port = folder / "log", free_port()
        self.url = f"http://127.0.0.1:{self.port}/apis/ccompat/v6"

    def __enter__(self):
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen([ROOT / "scripts/registry", str(self.port)], stdout=log, stderr=log)
        return once_it_answers(self, self._answers)

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        return fetch(f"{self.url}/subjects")[0] == 200

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @contextlib.contextmanager
    def down(self):
        """Frozen, since its schemas would not outlive it."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


class StandIn(http.server.ThreadingHTTPServer):
    """`replies` are by path. While `failure` is a status and a body, that is every answer."""

    def __init__(self, replies=(), tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies = {"/schemas/types": ["AVRO"], **dict(replies)}
        self.failure, self.authorization, self.asked, self.registered = None, None, [], []
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _answer(self, status, body):
        self.server.asked.append(self.path)
        if self.headers["Authorization"] != self.server.authorization:
            status, body = 401, {"error_code": 401, "message": "Unauthorized"}
        status, body = self.server.failure or (status, body)
        self.send_response(status)
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def do_GET(self):
        reply = self.server.replies.get(self.path.partition("?")[0])
        self._answer(*((200, reply) if reply else (404, {"error_code": 40403 if "/ids/" in self.path else 404})))

    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["schema"]
        self.server.registered.append(json.loads(schema))
        self._answer(200, {"id": len(self.server.registered)})
