"""The network layer of our kafka-python clients: subclasses, handed over through its `kafka_client` setting.

They read faster, outlast a change of brokers, and note why the cluster refuses or slows us. The library's own classes
are never changed, so other clients in this process behave as they always do.
"""

import functools
import random
import ssl
import time
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.protocol.frame import KafkaBytes

_READ_BYTES = 1 << 16
_RETRY_SECONDS = 0.05
_RECENT_SECONDS = 30
_NOTABLE_THROTTLE_SECONDS = 0.1  # a shorter hold explains no trouble
_BUSY_CONNECTION_MS = 5


class Diagnosis:
    """What the brokers have lately done to any of a cluster's clients. The library logs it, and raises a timeout."""

    def __init__(self) -> None:
        self.refusals: dict[Any, str] = {}  # of a login or a certificate, by broker, until it lets us in
        self.failure = ""  # the latest other reason why a connection could not be made
        self._throttling, self._throttled_until = "", 0.0

    def note_failure(self, broker: Any, error: Exception) -> None:
        login = errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError
        if isinstance(error, login) or "certificate" in str(error).lower():
            self.refusals[broker] = str(error)
        elif not (self.failure and isinstance(error, (errors.KafkaTimeoutError, errors.RequestTimedOutError))):
            self.failure = str(error)  # the last attempt always runs out of time, which says nothing

    def note_response(self, response: Any) -> None:
        if (seconds := getattr(response, "throttle_time_ms", 0) / 1000) >= _NOTABLE_THROTTLE_SECONDS:
            request = type(response).__name__.removesuffix("Response")
            self._throttling = f"A quota throttles this client: the broker held a {request} request for {seconds:.1f} s"
            self._throttled_until = time.monotonic() + seconds

    @property
    def hindrance(self) -> str | None:
        throttled = self._throttling and time.monotonic() < self._throttled_until + _RECENT_SECONDS
        return next(iter(list(self.refusals.values())), self._throttling if throttled else None)


class _LargeFrame(KafkaBytes):  # type: ignore[misc]
    def read(self, nbytes: int | None = None) -> Any:
        """The rest of a large response as a view, which its decoder takes as readily as a copy."""
        start = self.tell()
        self.seek(len(self) if nbytes is None else min(start + nbytes, len(self)))
        view = memoryview(self)[start : self.tell()]
        return view if len(view) > _READ_BYTES else bytes(view)


def _receive(transport: Any) -> tuple[bytes, Exception | None]:
    """Read what has arrived. The library's own loop takes 4 KB at a time, and then copies it three times."""
    parts, parser = [], getattr(transport._protocol, "parser", None)
    try:
        # The body of a response goes straight into its frame, but for the last byte, which lets the parser finish it.
        while parser and parser._receiving and (frame := parser._rbuffer).tell() < len(frame) - 1:
            frame.__class__ = _LargeFrame
            if not (count := transport._sock.recv_into(memoryview(frame)[frame.tell() : -1])):
                break
            frame.seek(frame.tell() + count)
        while part := transport._sock.recv(_READ_BYTES):
            parts.append(part)
            if len(part) == _READ_BYTES and not getattr(transport._sock, "pending", int)():
                return b"".join(parts), None
    except (BlockingIOError, InterruptedError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return b"".join(parts), None
    except (OSError, AttributeError) as error:  # the socket may be closed under us
        return b"", errors.KafkaConnectionError(error)
    # What came before the hang-up may say why, as with a refused login; the next read reports the hang-up.
    return b"".join(parts), None if parts else errors.KafkaConnectionError("socket disconnected")


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    def __init__(self, net: Any, diagnosis: Diagnosis, **config: Any) -> None:
        super().__init__(net, **config)
        self.diagnosis = diagnosis
        self.refused_by: set[Any] = set()
        # The library leaves 100 ms between requests for metadata, whatever its settings, and start-up makes several.
        self.cluster.config["retry_backoff_ms"] = 10

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        transport._sock_recv = functools.partial(_receive, transport)
        return transport

    async def _connect(self, node: Any, conn: Any, *args: Any, **kwargs: Any) -> None:
        address = node.host, node.port
        await super()._connect(node, conn, *args, **kwargs)
        if conn.init_future.failed():
            self.diagnosis.note_failure(address, conn.init_future.exception)
            if address in self.diagnosis.refusals:
                self.refused_by.add(address)
        else:
            self.diagnosis.refusals.pop(address, None)

    def get_connection(self, *args: Any, **kwargs: Any) -> Any:
        """A wrong password or certificate does not get right by waiting for the bootstrap's timeout."""
        if not self.bootstrapped and self.refused_by >= {(b.host, b.port) for b in self.cluster.bootstrap_brokers()}:
            raise errors.KafkaConnectionError("every broker refused the connection")
        return super().get_connection(*args, **kwargs)

    def send(self, *args: Any, **kwargs: Any) -> Any:
        response = super().send(*args, **kwargs)
        response.add_callback(self.diagnosis.note_response)
        return response

    def least_loaded_node(self) -> Any:
        """The library asks only the brokers that it last heard of, and is lost for good if none of those comes back."""
        node = super().least_loaded_node()
        if node is not None and node not in self._backoff:
            return node
        known = self.cluster.brokers() + self.cluster.bootstrap_brokers()
        free = [each.node_id for each in known if not self.connection_delay(each.node_id)]
        return random.choice([node for node in free if not self.is_paused(node)] or free or [None])

    def is_paused(self, node: Any) -> bool:
        """By a quota, or because it has as many requests in flight as it may."""
        return node in self._conns and bool(self._conns[node].paused)


class NetworkClient(KafkaNetClient):  # type: ignore[misc]
    def __init__(self, diagnosis: Diagnosis, **config: Any) -> None:
        selector = NetworkSelector(**config)
        super().__init__(selector, _Connections(selector, diagnosis, **config))

    def await_ready(self, node_id: Any, timeout_ms: int = 30_000) -> bool:
        """If this raises, as the library's own does, the producer drops the transaction's request and never retries."""
        deadline = time.monotonic() + timeout_ms / 1000
        while (throttle_ms := self.throttle_delay(node_id)) and time.monotonic() < deadline:
            self._net.poll(timeout_ms=min(throttle_ms, timeout_ms))
        try:
            return bool(super().await_ready(node_id, timeout_ms))
        except errors.KafkaConnectionError:
            time.sleep(_RETRY_SECONDS)
            return False

    def connection_delay(self, node_id: Any) -> Any:
        """The producer sleeps this many milliseconds on a broker that is not ready. With 0, it spins."""
        if self._manager.is_paused(node_id):
            return max(self.throttle_delay(node_id), _BUSY_CONNECTION_MS)
        return super().connection_delay(node_id)
