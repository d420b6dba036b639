"""Starting `assay serve` on a free port of loopback, and asking it. $ASSAY_COMMAND is assay."""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from typing import NamedTuple

COMMAND = os.environ["ASSAY_COMMAND"]
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
PATIENCE = 60  # seconds; nothing should take one
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "ASSAY_API_KEY"}


def wait_until(condition, what):
    end = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < end, f"waited in vain until {what}"
        time.sleep(0.01)
    return result


def user(text):
    return [{"role": "user", "content": text}]


def events_of(body):
    """Reads a stream as the least careful client does. [DONE] becomes None."""
    lines = [line for line in body.decode().splitlines() if line and not line.startswith(":")]
    assert all(line.startswith("data: ") for line in lines), body
    return [None if line == "data: [DONE]" else json.loads(line[6:]) for line in lines]


class Case(unittest.TestCase):
    """With enterContext and enterClassContext, for Pythons before 3.11."""

    def enter(self, context):
        entered = context.__enter__()
        self.addCleanup(context.__exit__, None, None, None)
        return entered

    @classmethod
    def enter_for_class(cls, context):
        entered = context.__enter__()
        cls.addClassCleanup(context.__exit__, None, None, None)
        return entered


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        return self.json["error"]


class Client:
    def __init__(self, port, headers=()):
        self.port, self.headers = port, dict(headers)

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def send(self, path, body=None, headers=(), method=None):
        """Returns the connection, with its response unread."""
        connection = self.connect()
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        method = method or ("GET" if body is None else "POST")
        connection.request(method, path, data, self.headers | dict(headers))
        return connection

    def ask(self, *request, **options):
        with contextlib.closing(self.send(*request, **options)) as connection:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def post(self, path, **fields):
        reply = self.ask(path, fields)
        assert reply.status == 200, reply.body
        return reply.json

    def stream(self, path, **fields):
        reply = self.ask(path, fields | {"stream": True})
        assert reply.headers.get_content_type() == "text/event-stream", reply.body
        *chunks, last = events_of(reply.body)
        assert last is None, last
        return chunks

    def metrics(self):
        lines = self.ask("/metrics").body.decode().splitlines()
        pairs = [line.removeprefix("assay_").rsplit(" ", 1) for line in lines if line[0] != "#"]
        return {name: float(value) for name, value in pairs}

    def wait_for(self, **wanted):
        wait_until(lambda: wanted.items() <= self.metrics().items(), f"the metrics have {wanted}")

    def stall(self, **fields):
        """Asks for a stream far longer than the sockets hold, and reads none of it."""
        connection = self.connect()
        connection.sock = socket.socket()
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        connection.sock.settimeout(PATIENCE)
        connection.sock.connect(("127.0.0.1", self.port))
        fields = {"prompt": "a", "stream": True, "logprobs": 20, "n": 8} | fields
        connection.request("POST", COMPLETIONS, json.dumps(fields), self.headers)
        return connection


class Server(Client):
    """As a context, it must end well: that is where a sanitizer reports."""

    def __init__(self, write_model, *options, environment=(), headers=(), status=0):
        self.folder = tempfile.TemporaryDirectory()
        model = Path(self.folder.name, "tiny")
        model.mkdir()
        write_model(model)
        self.log_path, self.status = Path(self.folder.name, "log"), status
        command = [COMMAND, "serve", model, "--device", "cpu", "-t", "1", "--port", "0", *options]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=ENVIRONMENT | dict(environment)
            )
        super().__init__(int(wait_until(self.find_port, "the server listens")[1]), headers)

    def find_port(self):
        assert self.process.poll() is None, self.log()
        return re.search(r"listening at http://\S+:(\d+)/v1", self.log())

    def log(self):
        return self.log_path.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        with self.folder:
            try:
                self.process.terminate()
                assert self.process.wait(PATIENCE) == self.status, self.log()
            finally:
                self.process.kill()
                self.process.wait()
