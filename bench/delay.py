"""Passes TCP on from one port of loopback to another, later: `delay.py PORT TO_PORT MILLISECONDS_EACH_WAY`."""

import contextlib
import select
import socket
import sys
import time
from collections import deque


def main(port: int, to_port: int, delay: float) -> None:
    listener = socket.create_server(("127.0.0.1", port))
    peers: dict[socket.socket, socket.socket] = {}
    # In the order in which they are due. No bytes stand for the end.
    under_way: deque[tuple[float, socket.socket, bytes]] = deque()
    while True:
        # `select`, since the other calls wait in whole milliseconds.
        wait = max(0, under_way[0][0] - time.monotonic()) if under_way else None
        for source in select.select([listener, *peers], [], [], wait)[0]:
            if source is listener:
                client = listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", to_port))
                peers |= {client: server, server: client}
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                continue
            chunk = b""
            with contextlib.suppress(OSError):
                chunk = source.recv(1 << 16)
            sink = peers[source] if chunk else peers.pop(source)
            under_way.append((time.monotonic() + delay, sink, chunk))
        while under_way and under_way[0][0] <= time.monotonic():
            _, sink, chunk = under_way.popleft()
            with contextlib.suppress(OSError):
                if chunk:
                    sink.sendall(chunk)
                else:
                    sink.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]) / 1000)
