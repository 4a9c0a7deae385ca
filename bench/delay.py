"""Passes TCP on from one port of loopback to another, later: `delay.py PORT TO_PORT MILLISECONDS_EACH_WAY`."""

import contextlib
import queue
import socket
import sys
import threading
import time


def carry(source: socket.socket, sink: socket.socket, delay: float) -> None:
    """Two threads, so that what arrives during a wait is not delayed twice."""
    chunks: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def receive() -> None:
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 18):
                chunks.put((time.monotonic() + delay, chunk))
        chunks.put((0, b""))

    def send() -> None:
        with contextlib.suppress(OSError):
            for due, chunk in iter(chunks.get, (0, b"")):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)

    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for work in (receive, send):
        threading.Thread(target=work, daemon=True).start()


def main(port: int, to_port: int, delay: float) -> None:
    listener = socket.create_server(("127.0.0.1", port))
    while True:
        client, _ = listener.accept()
        server = socket.create_connection(("127.0.0.1", to_port))
        carry(client, server, delay)
        carry(server, client, delay)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]) / 1000)
