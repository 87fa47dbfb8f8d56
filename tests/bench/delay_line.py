"""A far-away network on loopback, which needs no privileges."""

import collections
import contextlib
import multiprocessing
import select
import socket
import time


def relay(listener, port, round_trip):
    peers, opens_at, packets = {}, {}, collections.deque()
    while True:
        now = time.monotonic()
        while packets and packets[0][0] <= now:
            _, sink, data = packets.popleft()
            with contextlib.suppress(OSError):
                sink.sendall(data) if data else sink.shutdown(socket.SHUT_WR)
        closed = [when for when in opens_at.values() if when > now]
        wake = min(closed + [packets[0][0]] if packets else closed, default=now + 1)
        for source in select.select([listener, *(end for end in peers if opens_at[end] <= now)], [], [], wake - now)[0]:
            if source is listener:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for end, peer in (ends, ends[::-1]):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    peers[end], opens_at[end] = peer, time.monotonic() + round_trip
                continue
            data = b""
            with contextlib.suppress(OSError):
                data = source.recv(1 << 18)
            packets.append((time.monotonic() + round_trip / 2, peers[source], data))
            if not data:
                del peers[source], opens_at[source]


@contextlib.contextmanager
def far_away(url, round_trip):
    """Another URL for a server on loopback. Bytes take half of `round_trip` seconds each way, and a new connection a
    whole one for its handshake. Bandwidth is not limited."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.Process(target=relay, args=(listener, int(url.rpartition(":")[2]), round_trip))
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
