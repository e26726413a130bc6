"""`regard serve` as a process of its own, on loopback."""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import time
from functools import cached_property

import httpx
import jsonschema
from prometheus_client.parser import text_string_to_metric_families

KEY = "k3y-for-the-tests"
_PATIENCE = 120  # seconds; only a failing test waits so long


def until(condition):
    """Wait for it, and return its value."""
    deadline = time.monotonic() + _PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)
    return value


def refusal(response, status=None):
    """The message of an error, which must have the shape of its protocol."""
    assert response.status_code == status if status else 400 <= response.status_code < 500, response.text
    assert response.headers["content-type"] == "application/json"
    assert list(response.json()) == ["error"]
    error = response.json()["error"]
    if response.url.path.startswith("/v1/"):
        assert list(error) == ["message", "type", "param", "code"]
        error = error["message"]
    assert isinstance(error, str)
    assert 0 < len(error) < 600
    return error


def head(path, *headers):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {KEY}", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def post(path, fields):
    body = json.dumps(fields).encode()
    return head(path, f"Content-Length: {len(body)}") + body


def answer(connection, path):
    """The reply that comes on a socket."""
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    request = httpx.Request("POST", f"http://localhost{path}")
    return httpx.Response(reply.status, headers=reply.getheaders(), content=reply.read(), request=request)


class Server:
    def __init__(self, folder, flags, variables):
        self.folder, self._log = folder, folder / "log"
        (temporary := folder / "tmp").mkdir()
        inherited = {name: value for name, value in os.environ.items() if name != "REGARD_API_KEY"}
        command = [sys.executable, "-m", "regard", "serve", "--port", "0", "--threads", "1", *map(str, flags)]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=inherited | {"TMPDIR": str(temporary)} | variables
            )

    def ready(self):
        def address():
            assert self.process.poll() is None, self.log()
            return re.search(r"serving: (http://127\.0\.0\.1:(\d+))\n", self.log())

        self.url, port = until(address).groups()
        self.port = int(port)
        self.http = httpx.Client(base_url=self.url, timeout=_PATIENCE, trust_env=False)
        return self

    def log(self):
        return self._log.read_text("utf-8")

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def send(self, data):
        """A socket on which `data` has gone out, for what no client would do."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=_PATIENCE)
        connection.sendall(data)
        return connection

    @cached_property
    def api(self):
        return self.http.get("/openapi.json").json()

    def documented(self, response):
        """The JSON of a success, which must have just the fields that the OpenAPI document gives it."""
        assert response.status_code == 200, response.text
        operation = self.api["paths"][response.url.path][response.request.method.lower()]
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        closed = {
            n: s | {"additionalProperties": False} for n, s in self.api["components"]["schemas"].items()
        }
        jsonschema.Draft202012Validator(schema | {"components": {"schemas": closed}}).validate(
            response.json()
        )
        return response.json()

    def stop(self):
        if hasattr(self, "http"):
            self.http.close()
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
