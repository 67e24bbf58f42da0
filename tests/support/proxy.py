"""A TCP relay in front of the test broker, which can cut a connection at a chosen Kafka request."""

import contextlib
import socket
import threading

PRODUCE, ADD_OFFSETS, END_TRANSACTION, COMMIT_OFFSETS = 0, 25, 26, 28


def relayed_listeners(port, behind, front, *more):
    """A broker's settings for a second listener at `behind`, whose clients all go through a relay at `front`."""
    direct = f"PLAINTEXT://127.0.0.1:{port}"
    return (
        f"listeners={','.join([direct, f'RELAYED://127.0.0.1:{behind}', *more])}",
        f"advertised.listeners={direct},RELAYED://127.0.0.1:{front}",
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,RELAYED:PLAINTEXT,CONTROLLER:PLAINTEXT",
    )


class Proxy:
    def __init__(self, port, target):
        self.listener, self.target = socket.create_server(("127.0.0.1", port)), target
        self.cut = lambda api: None  # may return "request" or "response": which of the two is lost
        threading.Thread(target=self._accept, daemon=True).start()

    def loses(self, api, client_id):
        return self.cut(api)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self.listener.accept()[0],), daemon=True).start()

    def _relay(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(("127.0.0.1", self.target)) as server:
            for side in (client, server):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # A broker answers one connection's requests in order, so one at a time will do.
            while request := _frame(client):
                api, client_id = int.from_bytes(request[4:6]), request[14 : 14 + int.from_bytes(request[12:14])]
                if (lost := self.loses(api, client_id)) == "request":
                    return
                server.sendall(request)
                if not (response := _frame(server)) or lost:
                    return
                client.sendall(response)


def _frame(connection):
    size = connection.recv(4, socket.MSG_WAITALL)
    return size + connection.recv(int.from_bytes(size, "big"), socket.MSG_WAITALL) if len(size) == 4 else b""
