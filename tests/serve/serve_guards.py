"""Who may ask assay serve, its limits, clients that leave or stall, and how it stops."""

import contextlib
import signal
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from servers import (
    COMMAND,
    COMPLETIONS,
    ENVIRONMENT,
    PATIENCE,
    Case,
    Server,
    events_of,
    wait_until,
)
from tiny_models import write_counting

BODY_LIMIT = 8 << 20
SHORT = {"prompt": "a", "max_tokens": 1}
ENDLESS = {"prompt": "a", "max_tokens": -1}  # as good as: 65,535 tokens


class Guards(Case):
    def start(self, *options, **settings):
        self.server = self.enter(Server(write_counting, "--sequences=8", *options, **settings))
        return self.server

    def keep(self, connection):
        return self.enter(contextlib.closing(connection))

    def assert_statuses(self, name, statuses):
        for value, status in statuses.items():
            reply = self.server.ask(COMPLETIONS, SHORT, {name: value})
            self.assertEqual(reply.status, status, (name, value, reply.body))

    def test_only_our_own_names_and_pages_may_ask(self):
        server = self.start("--allow-host", "llm.test", "--allow-origin", "http://app.test:3000/")
        ours = ["localhost", "LOCALHOST.:1", "[::1]:80", "127.0.0.2", "llm.test:443"]
        others = ["evil.test", "localhost.evil.test", "127.0.0.1.evil.test", "localhost:80@evil"]
        others += ["192.0.2.1", "", "[::1", "x" * 300]
        self.assert_statuses("Host", dict.fromkeys(ours, 200) | dict.fromkeys(others, 403))
        ours = ["http://app.test:3000", f"http://127.0.0.1:{server.port}"]
        others = ["https://evil.test", "null", "http://app.test:30000", "http://127.0.0.1:1", ""]
        self.assert_statuses("Origin", dict.fromkeys(ours, 200) | dict.fromkeys(others, 403))
        self.assert_statuses("Sec-Fetch-Site", {"cross-site": 403, "same-site": 403, "none": 200})

        asked = {"Origin": ours[0], "Access-Control-Request-Headers": "authorization"}
        reply = server.ask(COMPLETIONS, None, asked, method="OPTIONS")
        allowed = [reply.headers[f"Access-Control-Allow-{what}"] for what in ["Origin", "Headers"]]
        self.assertEqual((reply.status, allowed), (204, list(asked.values())))
        reply = server.ask("/metrics", None, {"Origin": others[0]})
        self.assertEqual((reply.status, reply.headers["Access-Control-Allow-Origin"]), (403, None))

    def test_a_key_is_needed_for_all_but_health(self):
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(b"\xef\xbb\xbfsesame \r\n\r\n")
            server = self.start("--api-key-file", file.name, environment={"ASSAY_API_KEY": "other"})
        wrong = ["Bearer other", "Bearer sesam", "Bearer sesamesesame", "Bearer ", "sesame"]
        right = ["Bearer sesame", "bearer  sesame"]
        self.assert_statuses("Authorization", dict.fromkeys(wrong, 401) | dict.fromkeys(right, 200))
        statuses = [server.ask(path).status for path in ["/v1/models", "/metrics", "/x", "/health"]]
        self.assertEqual(statuses, [401, 401, 401, 200])
        self.start(environment={"ASSAY_API_KEY": "other"})
        self.assert_statuses("Authorization", {"Bearer other": 200, "Bearer sesame": 401})

    def test_unsafe_or_mistaken_options_are_refused_before_the_model_is_read(self):
        folder = self.enter(tempfile.TemporaryDirectory())
        Path(folder, "libmicrohttpd.so.12").write_text("not a library")
        missing = [("needs libmicrohttpd", [], {"LD_LIBRARY_PATH": folder})]
        taken = self.keep(socket.create_server(("127.0.0.1", 0)))
        for cause, options, environment in [
            ("needs an API key", ["--host", "0.0.0.0"], {}),
            ("needs an API key", ["--host", "[::]"], {}),
            ("needs an API key", ["--allow-origin", "*"], {}),
            ("key is empty", [], {"ASSAY_API_KEY": " "}),
            ("one word", ["--api-key", "two words"], {}),
            ("one origin", ["--allow-origin", "app.test"], {}),
            ("one name", ["--ignore-field", "tools[0].function.strict"], {}),
            ("must have", ["--ignore-field", "prompt"], {}),
            ("one name", ["--allow-host", "http://llm.test"], {}),
            ("does not fit", ["--context", "4000", "--cache-tokens", "64"], {}),
            ("already in use", ["--port", str(taken.getsockname()[1])], {}),
            *(missing if sys.platform == "linux" else []),
        ]:
            command = [COMMAND, "serve", "/no/model", *options]
            done = subprocess.run(command, env=ENVIRONMENT | environment, capture_output=True)
            self.assertEqual(done.returncode, 2)
            self.assertIn(cause, done.stderr.decode())

    def test_a_body_is_held_to_its_limits(self):
        server = self.start()
        full = b'{"prompt": "a"}'.ljust(BODY_LIMIT)
        self.assertEqual(server.ask(COMPLETIONS, full).status, 200)
        self.assertEqual(server.ask(COMPLETIONS, iter([b'{"prompt"', b': "a"}'])).status, 200)
        for reply in [
            server.ask(COMPLETIONS, full + b" "),
            server.ask(COMPLETIONS, iter([full, b" "])),
            server.ask(COMPLETIONS, b"", {"Content-Length": 1 << 40}),  # before any of it comes
        ]:
            self.assertEqual((reply.status, reply.error["code"]), (413, "body_too_large"))

        def nested(depth):
            return b'{"prompt": "a", "metadata": %s%s}' % (b"[" * (depth - 1), b"]" * (depth - 1))

        self.assertEqual(server.ask(COMPLETIONS, nested(64)).status, 200)
        for cause, body in [
            ("limit of 64", nested(65)),
            ("limit of 64", nested(100000)),
            ("line 2", b'{\n"prompt": a}'),
            ("not valid JSON", b""),
            ("not valid JSON", b'{"prompt": "\xff"}'),
            ("not valid JSON", '{"prompt": \u201ca\u201d}'.encode()),
            ("too large for a double, at line 1, column 14", b'{"user": 1e999}'),
            ("a key with \\u0000", b'{"\\u0000": 1}'),
            ("not valid JSON: line 2", b'{"user": ["\\ud83d", 99999999999999999999,\n]}'),
            ("JSON object", b"[]"),
        ]:
            reply = server.ask(COMPLETIONS, body)
            self.assertEqual(reply.status, 400)
            self.assertIn(cause, reply.error["message"])
        self.assert_statuses("Content-Encoding", {"gzip": 415})
        reply = server.ask(COMPLETIONS)
        self.assertEqual((reply.status, reply.headers["Allow"]), (405, "POST, OPTIONS"))

    def test_a_full_queue_is_a_429_until_clients_leave(self):
        server = self.start("--queue", "3")
        staying = [self.keep(server.send(COMPLETIONS, ENDLESS | {"stream": True, "n": 2}))]
        staying.append(self.keep(server.send(COMPLETIONS, ENDLESS)))
        server.wait_for(sequences_running=3)
        reply = server.ask(COMPLETIONS, SHORT)
        self.assertEqual((reply.status, reply.headers["Retry-After"]), (429, "1"))
        self.assertEqual(server.ask(COMPLETIONS, SHORT | {"n": 4}).status, 400)
        for connection in staying:
            connection.close()
        left = {'http_requests_total{path="/v1/completions",code="499"}': 2}
        server.wait_for(sequences_cancelled_total=3, pages_used=0, **left)
        self.assertEqual(server.ask(COMPLETIONS, SHORT | {"n": 3}).status, 200)

    @unittest.skipUnless(sys.platform == "linux", "only there does a socket tell")
    def test_a_client_is_seen_to_leave_after_bytes_that_were_not_read(self):
        server = self.start()
        connection = self.keep(server.send(COMPLETIONS, ENDLESS | {"n": 16}))
        server.wait_for(sequences_running=8)
        connection.sock.sendall(b"GET /health HTTP/1.1\r\n\r\n")
        connection.close()
        server.wait_for(sequences_cancelled_total=16, pages_used=0)

    def test_a_connection_past_the_limit_is_a_429(self):
        server = self.start("--connections", "2")
        idle = [self.keep(server.send("/health")) for _ in range(2)]
        self.assertEqual(
            [connection.getresponse().read() != b"" for connection in idle], [True] * 2
        )
        reply = server.ask(COMPLETIONS, SHORT)
        self.assertEqual((reply.status, reply.error["code"]), (429, "too_many_connections"))
        for body in [None, SHORT]:  # or a client would try again on it, in vain
            self.assertEqual(server.ask(COMPLETIONS, body).headers["Connection"], "close")
        idle[0].request("GET", "/health")
        self.assertEqual(idle[0].getresponse().status, 200)
        idle[1].close()
        wait_until(lambda: server.ask("/health").status == 200, "there is room")

    def test_a_stalled_client_holds_nobody_up_and_sigterm_waits_for_it(self):
        server = self.start("--name", "m" * 4000)  # so each token is 4 kB
        stalled = self.keep(server.stall(max_tokens=400))
        unfinished = self.keep(server.send(COMPLETIONS, b"{", {"Content-Length": 100}))
        server.wait_for(sequences_finished_total=8, pages_used=0)
        self.assertEqual(server.ask(COMPLETIONS, SHORT).status, 200)
        server.wait_for(request_duration_seconds_count=1)

        server.process.terminate()
        wait_until(lambda: server.ask("/health").status == 503, "it is stopping")
        server.process.terminate()
        self.assertEqual(server.ask(COMPLETIONS, SHORT).error["code"], "shutting_down")
        *chunks, last = events_of(stalled.getresponse().read())
        self.assertEqual((len(chunks), last), (8 * 400, None))
        self.assertEqual(server.process.wait(PATIENCE), 0)
        self.assertEqual(unfinished.sock.recv(1), b"")

    def test_sigterm_lets_waiting_requests_run_too(self):
        server = self.start("--queue", "64")
        waiting = self.keep(server.send(COMPLETIONS, {"prompt": "a", "max_tokens": 300, "n": 24}))
        wait_until(lambda: server.metrics()["generated_tokens_total"], "it has begun")
        server.process.terminate()
        self.assertIn(b'"completion_tokens":7200', waiting.getresponse().read())
        server.process.wait(PATIENCE)

    def test_a_second_ctrl_c_ends_it_at_once(self):
        server = self.start(status=130)
        self.keep(server.send(COMPLETIONS, ENDLESS))
        server.wait_for(sequences_running=1)
        server.process.send_signal(signal.SIGINT)
        wait_until(lambda: "stopping" in server.log(), "it is stopping")
        server.process.send_signal(signal.SIGINT)
        server.process.wait(PATIENCE)

    def test_nothing_that_a_client_sends_is_in_the_log_or_the_metrics(self):
        server = self.start("--log-requests", "--name", 'a"b\\\nc')
        server.post(COMPLETIONS, prompt="secret", model="secret", max_tokens=3)
        server.ask(COMPLETIONS, {"prompt": "a", "secret": 1})
        server.ask(COMPLETIONS, b'{"prompt": secret}')
        self.assertEqual(server.ask("/secret%0a%ff?secret").status, 404)
        expected = {
            'http_requests_total{path="/v1/completions",code="200"}': 1,
            'http_requests_total{path="/v1/completions",code="400"}': 2,
            'http_requests_total{path="other",code="404"}': 1,
            'time_to_first_token_seconds_bucket{le="+Inf"}': 1,
        }
        server.wait_for(prompt_tokens_total=6, time_between_tokens_seconds_count=2, **expected)
        metrics = server.ask("/metrics").body.decode()
        self.assertIn('assay_info{model="a\\"b\\\\ c",', metrics)
        logged = ["completions 200", "completions 400", "other 404"]
        wait_until(lambda: all(part in server.log() for part in logged), "each is logged")
        self.assertRegex(server.log(), r"/v1/completions 200 in \S+ ms; tokens: 6 in, 3 out\n")
        self.assertNotIn("secret", server.log() + metrics)


if __name__ == "__main__":
    unittest.main()
