"""A far-away network on loopback, which needs no privileges."""

import contextlib
import queue
import socket
import threading
import time


def read_ahead(source, packets, opens_at, seconds):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 20):
            packets.put((max(time.monotonic(), opens_at) + seconds, data))
    packets.put((0, b""))


def deliver(packets, sink):
    with contextlib.suppress(OSError):
        while (packet := packets.get())[1]:
            time.sleep(max(0, packet[0] - time.monotonic()))
            sink.sendall(packet[1])
        sink.shutdown(socket.SHUT_WR)


def accept(listener, port, round_trip):
    with contextlib.suppress(OSError):
        while True:
            ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            opens_at = time.monotonic() + round_trip
            for source, sink in (ends, ends[::-1]):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                packets = queue.SimpleQueue()
                threading.Thread(
                    target=read_ahead, args=(source, packets, opens_at, round_trip / 2), daemon=True
                ).start()
                threading.Thread(target=deliver, args=(packets, sink), daemon=True).start()


@contextlib.contextmanager
def far_away(url, round_trip):
    """Another URL for a server on loopback. Bytes take half of `round_trip` seconds each way, and a new connection a
    whole one for its handshake. Bandwidth is not limited."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=(listener, int(url.rpartition(":")[2]), round_trip), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)
