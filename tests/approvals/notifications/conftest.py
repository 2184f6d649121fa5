import threading
import warnings
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from approvals.notifications import channels, sending
from approvals.notifications.models import Channel, Delivery, Event
from approvals.upkeep import sweeper
from visto_core.actors import COMMAND_LINE


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.got.append((body.decode(), dict(self.headers)))
        self.send_response(self.server.status)
        self.send_header("location", "/elsewhere")
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def receiver(monkeypatch):
    """A local server that keeps what it `got` and answers with `status`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.got, server.status = [], 200
        server.address = f"127.0.0.1:{server.server_port}/hook/s3cr3t"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def add_channel(kind="email", target="", name="desk", **fields):
    channel = Channel(name=name, kind=kind, target=target, **{"events": Event.values, **fields})
    return channels.save(channel, by=COMMAND_LINE)


def work():
    """Do what beat and a worker would, with every message arriving twice."""
    sweeper.sweep()
    for delivery in Delivery.objects.order_by("created_at"):
        sending.deliver(delivery.id)
        sending.deliver(delivery.id)


@pytest.fixture(autouse=True)
def _allow_apprise_on_python_3_11():
    warnings.filterwarnings("ignore", "'imghdr' is deprecated", DeprecationWarning)
