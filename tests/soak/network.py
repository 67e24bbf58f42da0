"""The relays between the workers and the brokers, where a fault can wait for a chosen request."""

import contextlib
import threading
import time

from tests.support.proxy import Proxy

_PATIENCE_SECONDS = 2


class Network(contextlib.ExitStack):
    def __init__(self, relay_ports):
        super().__init__()
        self.address = ",".join(f"127.0.0.1:{front}" for front, _ in relay_ports)
        self._traps, self._outages, self._lock = {}, {}, threading.Lock()
        for ports in relay_ports:
            self.enter_context(contextlib.closing(Proxy(*ports))).loses = self._loses

    def _loses(self, api, client_id):
        client = client_id.decode(errors="replace")
        with self._lock:
            trap = self._traps.pop((client, api), None) or self._traps.pop((client, None), None)
        if trap:
            return trap()
        return "request" if time.monotonic() < self._outages.get(client, 0) else None

    def at_request(self, client, api, action):
        """Does the action while the relay holds the client's next such request; or, if none comes, any request.

        The action returns what is lost, as `Proxy.cut` does. Returns whether it was done.
        """
        begun, done = threading.Event(), threading.Event()

        def trap():
            begun.set()
            try:
                return action()
            finally:
                done.set()

        for wanted in (api, None):
            self._traps[client, wanted] = trap
            begun.wait(_PATIENCE_SECONDS)
            with self._lock:
                is_sprung = not self._traps.pop((client, wanted), None)
            if is_sprung:
                return done.wait()
        return False

    def cut_off(self, client, seconds):
        self._outages[client] = time.monotonic() + seconds
