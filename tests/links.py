"""What stands between Visto and its services, on loopback: a link that can go silent, and PgBouncer."""

import os
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from tests.servers import eventually, free_port


def through(url, port):
    parts = urlsplit(url)
    return parts._replace(netloc=f"{parts.netloc.rpartition(':')[0]}:{port}").geturl()


def _accept(listener, serve):
    with suppress(OSError):
        while True:
            threading.Thread(target=serve, args=listener.accept()[:1], daemon=True).start()


class Link:
    """A proxy for the service at `url`. While it is silent it takes everything, and passes on nothing."""

    def __init__(self, url):
        self._target = ("127.0.0.1", urlsplit(url).port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = through(url, self._listener.getsockname()[1])
        self._open, self._last_words = threading.Event(), None
        self.restore()
        threading.Thread(target=_accept, args=[self._listener, self._serve], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.restore()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    @property
    def is_silent(self):
        return not self._open.is_set()

    def silence(self, after=None):
        """Now, or once it has passed on these bytes."""
        self._last_words = after
        if after is None:
            self._open.clear()

    def restore(self):
        self._last_words = None
        self._open.set()

    def _serve(self, near):
        self._open.wait()
        with near, suppress(OSError), socket.create_connection(self._target) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=self._pass_on, args=[far, near], daemon=True)
            back.start()
            self._pass_on(near, far)
            back.join()

    def _pass_on(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                self._open.wait()
                if self._last_words and self._last_words in data:
                    self.silence()
                sink.sendall(data)
        # Not even a hang-up gets through a silent link.
        self._open.wait()
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def pgbouncer():
    return shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


class PgBouncer:
    """In transaction mode, with so few connections that its clients must share them."""

    def __init__(self, url, connections=2):
        self._folder, self._port, theirs = Path(tempfile.mkdtemp()), free_port(), urlsplit(url)
        self.url = through(url, self._port)
        self._folder.chmod(0o755)
        password = f"password={theirs.password}" if theirs.password else ""
        (self._folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={theirs.port} user={theirs.username} {password}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self._port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = transaction\ndefault_pool_size = {connections}\n"
            "server_login_retry = 1\n"
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()
        shutil.rmtree(self._folder)

    def start(self):
        # It refuses to run as root.
        user = "postgres" if os.geteuid() == 0 else None
        self._process = subprocess.Popen([pgbouncer(), "--quiet", self._folder / "ini"], user=user)
        eventually(self._listens)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


class SlowHost:
    """An HTTP server that answers at once or, while it `hangs`, with a byte now and then."""

    def __init__(self, answer=b"{}"):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.answer, self.hangs, self.asked = answer, True, 0
        threading.Thread(target=_accept, args=[self._listener, self._serve], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.hangs = False
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _serve(self, client):
        with client, suppress(OSError):
            client.recv(65536)
            self.asked += 1
            client.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: .")
            while self.hangs:
                client.sendall(b".")
                threading.Event().wait(0.2)
            client.sendall(b"\r\nContent-Length: %d\r\n\r\n%s" % (len(self.answer), self.answer))
            while client.recv(65536):
                pass
