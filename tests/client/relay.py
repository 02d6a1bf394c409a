"""A TCP relay on loopback that spoils connections to a real server, as a network would."""

import socket
import socketserver
import struct
import threading
import time
from contextlib import contextmanager
from http.client import parse_headers


def answer(status, headers="", body=b""):
    """A step that answers in the server's place, as a proxy does."""
    head = f"HTTP/1.1 {status} X\r\nContent-Length: {len(body)}\r\nConnection: close\r\n{headers}"
    return lambda connection, forward: connection.sendall(head.encode() + b"\r\n" + body)


def pass_on(connection, forward):
    connection.sendall(forward())


def reset(connection, forward):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def lose_answer(connection, forward):
    forward()


def cut_answer(connection, forward):
    connection.sendall(forward()[:-10])


def stay_silent(connection, forward):
    connection.recv(1)


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        line, headers = self.rfile.readline(), parse_headers(self.rfile)
        body = self.rfile.read(int(headers.get("Content-Length", 0)))
        self.server.requests.append({"time": time.monotonic(), "headers": headers, "body": body})
        fields = "".join(f"{k}: {v}\r\n" for k, v in headers.items() if k != "Connection")

        def forward():
            with socket.create_connection(("127.0.0.1", self.server.upstream)) as upstream:
                upstream.sendall(line + f"{fields}Connection: close\r\n\r\n".encode() + body)
                return b"".join(iter(lambda: upstream.recv(65536), b""))

        step = self.server.steps.pop(0) if self.server.steps else pass_on
        step(self.connection, forward)


@contextmanager
def relay(server, *steps):
    """Each connection takes the next step. After the last, they pass unharmed."""
    with socketserver.TCPServer(("127.0.0.1", 0), _Handler) as between:
        between.upstream, between.steps, between.requests = server.port, list(steps), []
        between.url = f"http://127.0.0.1:{between.server_address[1]}"
        thread = threading.Thread(target=between.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield between
        finally:
            between.shutdown()
            thread.join()
