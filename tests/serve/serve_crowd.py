"""200 clients at once, some of which leave, on a server with too few pages.

ASSAY_TEST_REQUESTS is how many they send in all (10,000), and ASSAY_TEST_SEED draws them.
"""

import contextlib
import json
import os
import random
import socket
import struct
import subprocess
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from servers import CHAT, COMPLETIONS, Case, Server, events_of, user, wait_until
from tiny_models import write_counting, write_random

REQUESTS = int(os.environ.get("ASSAY_TEST_REQUESTS", 10_000))
SEED = int(os.environ.get("ASSAY_TEST_SEED", 1))
MEASURES_MEMORY = REQUESTS >= 10_000  # a shorter run is for a sanitizer, which keeps what is freed
MANY_CORES = {"MALLOC_ARENA_MAX": "512"}  # glibc's own choice for 64 of them
CLIENTS, ROUNDS = 200, 5
CRAMPED = ["--context", "128", "--sequences", "32", "--chunk", "48", "--cache-tokens", "640"]
BENCH = Path(__file__).parent.parent.parent / "scripts/bench_server.py"


def draw_request(draw):
    """Many share a prefix, and end within a page of it."""
    text = draw.choice(["", "one " * 5, "one " * 9, "two " * 12])
    text += "".join(draw.choices("abcdefgh", k=draw.randint(1, 20)))
    fields = {"max_tokens": draw.randint(1, 40), "seed": draw.randrange(1000)}
    fields |= {"return_token_ids": True, "n": draw.choice([1] * 7 + [2])}
    fields |= draw.choice([{}, {}, {"stop": ["k", "z"]}, {"stop_token_ids": [ord("m")]}])
    if draw.random() < 0.5:
        return COMPLETIONS, fields | {"prompt": text}
    return CHAT, fields | {"messages": user(text)}


def draw_sampled_request(draw):
    path, fields = draw_request(draw)
    cuts = [{}, {"top_k": 20}, {"top_p": 0.9}, {"min_p": 0.05}, {"frequency_penalty": 0.5}]
    fields |= draw.choice(cuts) | {"temperature": draw.choice([0, 0.7, 1.5])}
    return path, fields | {"logprobs": True}


def gist(parts):
    """Of a whole answer or of its chunks: each choice's text, tokens, numbers and end."""
    choices = {}
    for choice in (choice for part in parts for choice in part["choices"]):
        text, ids, logprobs, _ = choices.get(choice["index"], ("", [], [], None))
        said, numbers = choice.get("message") or choice.get("delta") or {}, choice["logprobs"] or {}
        logprobs += numbers.get("token_logprobs", [])
        logprobs += [entry["logprob"] for entry in numbers.get("content", [])]
        text += choice.get("text", "") + said.get("content", "")
        choices[choice["index"]] = (
            text,
            ids + choice["token_ids"],
            logprobs,
            choice["finish_reason"],
        )
    return choices


def leave(connection, path, body, draw):
    """At any point of a request, with a goodbye or a reset."""
    moment = draw.choice(["sending", "waiting", "reading"])
    sent = body[: len(body) // 2] if moment == "sending" else body
    connection.request("POST", path, sent, {"Content-Length": len(body)})
    if moment == "reading":
        connection.sock.recv(draw.randint(1, 600))
    if draw.random() < 0.5:
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def resources_of(server):
    folder = Path(f"/proc/{server.process.pid}")
    return [len(list((folder / kind).iterdir())) for kind in ["fd", "task"]]


def resident_kib(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0])


def rested_kib(server):
    time.sleep(1.5)  # it gives memory back after a second
    return resident_kib(server)


class Crowd(Case):
    def be_client(self, server, known, count, draw):
        """Returns how many answers it waited for."""
        answered = 0
        with contextlib.closing(server.connect()) as connection:
            for _ in range(count):
                path, fields, alone = draw.choice(known)
                streams = draw.random() < 0.3
                body = json.dumps(fields | {"stream": streams}).encode()
                if draw.random() < 0.1:
                    leave(connection, path, body, draw)
                    continue
                connection.request("POST", path, body)
                response = connection.getresponse()
                reply = response.read()
                self.assertEqual(response.status, 200, reply)
                *parts, last = events_of(reply) if streams else [json.loads(reply), None]
                self.assertEqual((gist(parts), last), (alone, None), body)
                answered += 1
        return answered

    def gather(self, write_model, draw_one, requests, *options):
        """Yields the server after each round, once it is at rest."""
        draw = random.Random(SEED)
        asked = [draw_one(draw) for _ in range(min(requests // 10, 500))]
        for _, fields in asked[::50]:  # these outgrow the pages that they were expected to need
            fields |= {"n": 10, "max_tokens": 70, "stop": None, "stop_token_ids": None}
        roomy = ["--context", "128", "--sequences", "2", "--no-prefix-reuse"]
        with Server(write_model, *roomy, *options) as server:
            known = [(path, fields, gist([server.post(path, **fields)])) for path, fields in asked]

        server = self.enter(Server(write_model, *CRAMPED, *options, environment=MANY_CORES))
        at_rest, answered = resources_of(server), 0
        each = -(-requests // (CLIENTS * ROUNDS))
        for _ in range(ROUNDS):
            with ThreadPoolExecutor(CLIENTS) as pool:
                draws = [random.Random(draw.random()) for _ in range(CLIENTS)]
                answered += sum(
                    pool.map(lambda own: self.be_client(server, known, each, own), draws)
                )
            server.wait_for(connections=1, sequences_running=0, sequences_waiting=0, pages_used=0)
            wait_until(lambda: resources_of(server) == at_rest, "no socket or thread is left")
            yield server

        metrics = server.metrics()
        self.assertEqual(metrics["sequences_failed_total"], 0)
        for name in ["evictions_total", "cached_tokens_total", "sequences_cancelled_total"]:
            self.assertGreater(metrics[name], 0, name)
        print(f"{answered} answers; {metrics['evictions_total']:.0f} evictions")

    def test_each_answer_is_the_one_given_alone_and_memory_is_flat(self):
        rounds = self.gather(write_random, draw_sampled_request, REQUESTS, "--invariant")
        server = next(rounds)
        first = rested_kib(server)
        self.assertEqual(len(list(rounds)), ROUNDS - 1)
        if MEASURES_MEMORY:
            wait_until(lambda: resident_kib(server) < first + 2048, f"it is back at {first} KiB")
            print(f"resident: {first} KiB after the first round, {rested_kib(server)} at the end")

    @unittest.skipUnless(MEASURES_MEMORY, "this is a short run")
    def test_the_memory_of_a_large_body_is_given_back_by_a_busy_server(self):
        server = self.enter(Server(write_counting, "--context", "64", "--name", "m" * 40_000))
        with contextlib.closing(server.stall(max_tokens=60)):
            server.wait_for(sequences_finished_total=8)
            before = resident_kib(server)
            for _ in range(2):
                server.post(COMPLETIONS, prompt="a", metadata=[[]] * 500_000)
                self.assertLess(resident_kib(server), before + 8192)

    def test_no_answer_is_lost_without_invariant(self):
        self.assertEqual(
            len(list(self.gather(write_counting, draw_request, REQUESTS // 5))), ROUNDS
        )

    def test_the_load_generator_counts_what_the_server_does(self):
        with Server(write_counting, "--context", "64") as server:
            command = [sys.executable, BENCH, f"http://127.0.0.1:{server.port}", "--json"]
            command += ["--requests=1100", "--input=4", "--output=3", "--vocab=256"]
            results = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            self.assertEqual((results["input_tokens"], results["output_tokens"]), (4400, 3300))
            self.assertEqual(server.metrics()["generated_tokens_total"], 3300)
            refused = subprocess.run([*command, "--requests=1", "--input=64"], capture_output=True)
            self.assertIn(b"maximum context length", refused.stderr)


if __name__ == "__main__":
    unittest.main()
