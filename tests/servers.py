"""`regard serve` as a process of its own, on loopback."""

import os
import re
import socket
import subprocess
import sys
import time

import httpx
from prometheus_client.parser import text_string_to_metric_families

_PATIENCE = 300  # seconds; only a failing test waits so long


def until(condition):
    """Wait for it, and return its value."""
    deadline = time.monotonic() + _PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)
    return value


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

    def connect(self):
        """For what no client would send."""
        return socket.create_connection(("127.0.0.1", self.port), timeout=_PATIENCE)

    def stop(self):
        if hasattr(self, "http"):
            self.http.close()
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
