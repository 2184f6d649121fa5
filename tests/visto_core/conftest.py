import socket
import ssl
import threading
from contextlib import ExitStack, suppress

import pytest
import trustme

from visto_core.outbound import http


@pytest.fixture
def peer(monkeypatch):
    """`peer(talk)` serves on loopback with `talk(connection, stopping)`, and returns its port."""
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    stopping = threading.Event()

    def serve(listener, talk):
        while not stopping.is_set():
            with suppress(OSError), listener.accept()[0] as connection:
                connection.settimeout(30)
                talk(connection, stopping)

    def start(talk):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(0.02)
        thread = threading.Thread(target=serve, args=[listener, talk])
        thread.start()
        stack.callback(thread.join)
        return listener.getsockname()[1]

    with ExitStack() as stack:
        yield start
        stopping.set()


def drips(start, drop=b"a", *, listens_first=True):
    """It never finishes, and is never silent for long."""

    def talk(connection, stopping):
        if listens_first:
            connection.recv(65536)
        connection.sendall(start)
        while not stopping.wait(0.02):
            connection.sendall(drop)

    return talk


def floods(start, chunk, *, listens_first=True):
    def talk(connection, stopping):
        if listens_first:
            connection.recv(65536)
        connection.sendall(start)
        while not stopping.is_set():
            connection.sendall(chunk)

    return talk


@pytest.fixture
def authority(tmp_path, monkeypatch):
    """A certificate authority that nothing trusts until `trust()` is called."""
    found = trustme.CA()
    found.cert_pem.write_to_path(tmp_path / "ca.pem")

    def serving(name="localhost"):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        found.issue_cert(name).configure_cert(context)
        return context

    def trust():
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        http._trusted.cache_clear()

    found.serving, found.trust, found.file = serving, trust, tmp_path / "ca.pem"
    yield found
    http._trusted.cache_clear()
