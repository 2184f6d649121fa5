"""A shop's REST API on loopback, which keeps each request, and its OpenAPI file."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

KEY = "the-shops-own-key"
FILE = """\
openapi: 3.0.3
info: {title: Shop, version: 2024-01-31}
servers: [{url: /v1}]
paths:
  /orders/{id}:
    parameters: [{$ref: '#/components/parameters/Id'}]
    get:
      operationId: getOrder
      summary: Look up an order, señor
      parameters:
        - {name: country, in: query, schema: {enum: [es, no]}}
        - {name: Authorization, in: header, required: true}
        - {name: X-Shop-Key, in: header, required: true}
        - {name: X-Forwarded-Host, in: header}
  /orders/{id}/refunds:
    post:
      operationId: refund
      parameters: [{$ref: '#/components/parameters/Id'}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Refund'}
  /photos:
    post:
      operationId: upload
      requestBody: {content: {multipart/form-data: {}}}
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-Shop-Key}
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}}
  schemas:
    Refund:
      required: [amount, created]
      properties:
        id: {type: string, nullable: true}
        amount: {type: number, minimum: 0, exclusiveMinimum: true}
        created: {type: string, readOnly: true}
        replaces: {$ref: '#/components/schemas/Refund'}
"""


class Shop(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.got, self.status, self.answer, self.file = [], 200, {"total": 50}, FILE
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.address}/v1"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        shop = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, answer = shop.status, json.dumps(shop.answer)
        if self.path == "/openapi.yaml":
            status, answer = 200, shop.file
        else:
            shop.got.append(
                SimpleNamespace(line=f"{self.command} {self.path}", headers=self.headers, body=body)
            )
        if status is None:
            return
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("location", "/elsewhere")
        self.end_headers()
        self.wfile.write(answer.encode())

    do_POST = do_GET

    def log_message(self, *args):
        pass
