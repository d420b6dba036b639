"""examples/nginx.conf, with two servers. Only its ports are changed."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from servers import COMPLETIONS, PATIENCE, Case, Client, Server, events_of, wait_until
from tiny_models import write_counting

EXAMPLE = Path(__file__).parent.parent.parent / "examples/nginx.conf"
NGINX = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
HEADERS = {"Host": "llm.example.org", "Authorization": "Bearer sesame"}
SHORT = {"prompt": "a", "max_tokens": 3}
ENDLESS = {"prompt": "a", "max_tokens": -1, "stream": True}


@contextlib.contextmanager
def nginx_before(servers):
    """It is handed a listening socket, as by an older nginx, so any free port will do."""
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        port, example = listener.getsockname()[1], EXAMPLE.read_text()
        for old, new in [(8001, servers[0].port), (8002, servers[1].port), (8080, port)]:
            assert example.count(f"127.0.0.1:{old};") == 1
            example = example.replace(f"127.0.0.1:{old};", f"127.0.0.1:{new};")
        kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        Path(folder, "nginx.conf").write_text(
            f"daemon off; pid pid; events {{}}http {{ access_log off; {paths}\n{example}}}"
        )
        Path(folder).chmod(0o755)  # under root, its workers are another user
        listener.setblocking(False)
        process = subprocess.Popen(
            [NGINX, "-p", folder, "-c", "nginx.conf", "-e", "log"],
            env={"NGINX": f"{listener.fileno()};"},
            pass_fds=[listener.fileno()],
        )
        try:
            yield Client(port, HEADERS)
        finally:
            process.terminate()
            process.wait()


class TwoServers(Case):
    def setUp(self):
        options = ["--sequences=8", "--allow-host", HEADERS["Host"]]
        settings = {"environment": {"ASSAY_API_KEY": "sesame"}, "headers": HEADERS}
        self.servers = [
            self.enter(Server(write_counting, *options, "--name", name, **settings))
            for name in ["first", "second"]
        ]
        self.proxy = self.enter(nginx_before(self.servers))

    def answerers(self, count):
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda _: self.proxy.post(COMPLETIONS, **SHORT), range(count)))
        self.assertEqual([answer["choices"][0]["text"] for answer in answers], ["bcd"] * count)
        return {answer["model"] for answer in answers}

    def test_both_answer_and_their_guards_still_hold(self):
        self.assertEqual(self.answerers(40), {"first", "second"})
        for status, headers in [
            (401, {"Authorization": "Bearer other"}),
            (403, {"Host": "evil.test"}),
            (403, {"Origin": "https://evil.test"}),
            (200, {"Origin": "https://llm.example.org"}),
        ]:
            self.assertEqual(self.proxy.ask(COMPLETIONS, SHORT, headers).status, status, headers)
        self.assertEqual(
            [self.proxy.ask(path).status for path in ["/health", "/metrics"]], [200, 404]
        )
        self.assertEqual(self.proxy.ask(COMPLETIONS, b'{"prompt": "a"}'.ljust(8 << 20)).status, 200)

    def test_a_stream_comes_as_it_is_made_and_its_client_may_leave(self):
        with contextlib.ExitStack() as stack:
            for _ in self.servers:
                sent = stack.enter_context(
                    contextlib.closing(self.proxy.send(COMPLETIONS, ENDLESS))
                )
                first = stack.enter_context(sent.getresponse()).readline().removeprefix(b"data:")
                self.assertEqual(json.loads(first)["choices"][0]["text"], "b")
            for server in self.servers:
                server.wait_for(sequences_running=1)
        for server in self.servers:
            server.wait_for(sequences_cancelled_total=1, pages_used=0)

    def test_a_server_stops_and_no_request_is_lost(self):
        held = self.enter(contextlib.closing(self.servers[0].send(COMPLETIONS, ENDLESS)))
        self.servers[0].wait_for(sequences_running=1)
        self.servers[0].process.terminate()
        wait_until(lambda: self.servers[0].ask("/health").status == 503, "it is stopping")
        self.assertEqual(self.answerers(20), {"second"})
        held.close()
        self.servers[0].process.wait(PATIENCE)
        streamed = self.proxy.ask(COMPLETIONS, SHORT | {"stream": True})
        self.assertEqual(len(events_of(streamed.body)), 4)


if __name__ == "__main__":
    unittest.main()
