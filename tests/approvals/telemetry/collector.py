"""An OTLP receiver on loopback, which decodes what the real exporter sends."""

import gzip
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def caller(number, flags="01"):
    """A `traceparent` whose trace and span both have this number."""
    return f"00-{number:032x}-{number:016x}-{flags}"


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append((self.path, self.headers))
        if self.server.drips:
            return self._drip()
        self.server.bodies.append(gzip.decompress(body) if self.headers["content-encoding"] else body)
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def _drip(self):
        with suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nx: ")
            while not self.server.closing.wait(0.02):
                self.wfile.write(b"x")
        self.server.hung_up.set()

    def log_message(self, *args):
        pass


class Collector(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests, self.bodies = [], []
        # Whether it answers a byte at a time, without end.
        self.drips, self.closing, self.hung_up = False, threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def spans(self, name=None):
        """In the order that they ended. Each has its attributes as `says`, less the prefix."""
        found = [
            SimpleNamespace(
                name=span.name,
                scope=scope.scope.name,
                resource=_plain(resource.resource.attributes),
                trace=int.from_bytes(span.trace_id),
                id=int.from_bytes(span.span_id),
                parent=int.from_bytes(span.parent_span_id),
                state=span.trace_state,
                ended=span.end_time_unix_nano,
                seconds=(span.end_time_unix_nano - span.start_time_unix_nano) / 1e9,
                says={key.removeprefix("visto."): value for key, value in _plain(span.attributes).items()},
            )
            for body in self.bodies
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        ]
        return sorted((span for span in found if name in (None, span.name)), key=lambda span: span.ended)
