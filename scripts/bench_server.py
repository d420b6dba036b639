#!/usr/bin/env python3
"""Times a server's /v1/completions under load: output tokens a second, the time to the first token,
and the time between tokens.

    scripts/bench_server.py http://127.0.0.1:8000 --requests 512 --input 1000 --output 1000

Each prompt is random token ids, so none shares a prefix with another or with an earlier run's. Each
answer is streamed, and `ignore_eos` makes it exactly --output tokens long. The rate is all of those
over the time from the first connection to the last answer's end, so it includes reading prompts.
The exit status is 1 if any answer failed or was short. ASSAY_API_KEY is sent if it is set.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import random
import resource
import statistics
import sys
import time
from itertools import pairwise
from typing import Any
from urllib.parse import SplitResult, urlsplit


class Stream(asyncio.Protocol):
    """One request on its own connection. An event is only timed, and the last alone is parsed, so
    that one thread keeps up with a GPU."""

    def __init__(self, request: bytes) -> None:
        self.request = request
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.start = time.perf_counter()
        self.event_times: list[float] = []
        self.head = self.unread = self.body = self.last_event = b""
        self.is_chunked = self.is_done = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        transport.write(self.request)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)

    def data_received(self, data: bytes) -> None:
        now = time.perf_counter()
        self.unread += data
        if not self.head:
            if b"\r\n\r\n" not in self.unread:
                return
            self.head, self.unread = self.unread.split(b"\r\n\r\n", 1)
            self.is_chunked = b"transfer-encoding: chunked" in self.head.lower()
        *events, self.body = (self.body + self.take_body()).split(b"\n\n")
        for event in events:
            if event == b"data: [DONE]":
                self.is_done = True
            elif event.startswith(b"data:"):
                self.event_times.append(now)
                self.last_event = event

    def take_body(self) -> bytes:
        if not self.is_chunked:
            body, self.unread = self.unread, b""
            return body
        chunks, start = [], 0
        while (line_end := self.unread.find(b"\r\n", start)) > start:
            end = line_end + 2 + int(self.unread[start:line_end], 16)
            if end + 2 > len(self.unread):
                break
            chunks.append(self.unread[line_end + 2 : end])
            start = end + 2
        self.unread = self.unread[start:]
        return b"".join(chunks)

    def usage(self) -> dict[str, Any]:
        last = json.loads(self.last_event.removeprefix(b"data:")) if self.is_done else {}
        return last.get("usage") or {}

    def fault(self, wanted: int) -> str | None:
        count = self.usage().get("completion_tokens")
        if count == wanted:
            return None
        if count is not None:
            return f"an answer has {count} tokens, not {wanted}"
        said = [self.head.partition(b"\r\n")[0], self.body or self.last_event]
        return f"an answer failed: {b': '.join(said).decode(errors='replace').strip()[:400]}"

    def token_times(self) -> list[float]:
        return self.event_times[:-1]  # the last has only the usage


def make_request(url: SplitResult, options: argparse.Namespace) -> bytes:
    fields = {
        "model": options.model,
        "prompt": random.choices(range(options.vocab), k=options.input),
        "max_tokens": options.output,
        "temperature": options.temperature,
        "ignore_eos": True,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    body = json.dumps(fields, separators=(",", ":"))
    key = os.environ.get("ASSAY_API_KEY", "").strip()
    lines = [
        f"POST {url.path.rstrip('/').removesuffix('/v1')}/v1/completions HTTP/1.1",
        f"Host: {url.netloc}",
        "Connection: close",
        "Content-Type: application/json",
        f"Content-Length: {len(body)}",
        *([f"Authorization: Bearer {key}"] if key else []),
    ]
    return "\r\n".join([*lines, "", body]).encode()


async def wait_for_server(url: SplitResult, seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        try:
            _, writer = await asyncio.open_connection(url.hostname, url.port or 80)
        except ConnectionRefusedError:
            await asyncio.sleep(0.1)
        else:
            writer.close()
            return


async def send_all(url: SplitResult, requests: list[bytes], clients: int) -> list[Stream]:
    loop, streams, remaining = asyncio.get_running_loop(), [], iter(requests)

    async def send(request: bytes) -> None:
        stream = Stream(request)
        streams.append(stream)
        await loop.create_connection(lambda: stream, str(url.hostname), url.port or 80)
        await stream.closed

    async def client() -> None:
        for request in remaining:
            await send(request)

    await asyncio.gather(*(client() for _ in range(clients)))
    return streams


def summarize(seconds: list[float]) -> dict[str, float]:
    """In milliseconds."""
    ordered = sorted(1e3 * value for value in seconds) or [0.0]
    ranks = {f"p{rank}": ordered[len(ordered) * rank // 100] for rank in (50, 90, 99)}
    return {"mean": statistics.fmean(ordered), **ranks, "max": ordered[-1]}


def measure(streams: list[Stream], seconds: float, own_seconds: float) -> dict[str, Any]:
    usages = [stream.usage() for stream in streams]
    output_tokens = sum(usage["completion_tokens"] for usage in usages)
    details = [usage.get("prompt_tokens_details") or {} for usage in usages]
    gaps = [late - early for stream in streams for early, late in pairwise(stream.token_times())]
    return {
        "requests": len(streams),
        "seconds": seconds,
        "input_tokens": sum(usage["prompt_tokens"] for usage in usages),
        "cached_tokens": sum(detail.get("cached_tokens", 0) for detail in details),
        "output_tokens": output_tokens,
        "output_tokens_per_s": output_tokens / seconds,
        "first_token_ms": summarize([stream.event_times[0] - stream.start for stream in streams]),
        "between_tokens_ms": summarize(gaps),
        "client_load": own_seconds / seconds,
    }


def show(results: dict[str, Any]) -> None:
    print(
        f"{results['requests']} requests in {results['seconds']:.2f} s: "
        f"{results['input_tokens']} tokens in ({results['cached_tokens']} cached), "
        f"{results['output_tokens']} out"
    )
    print(f"output tokens a second  {results['output_tokens_per_s']:.0f}")
    for label, key in [("first token", "first_token_ms"), ("between tokens", "between_tokens_ms")]:
        figures = "  ".join(f"{name} {value:.1f}" for name, value in results[key].items())
        print(f"{label + ', ms':<24}{figures}")
    print(f"this client used {results['client_load']:.0%} of a core")


def positive(typed: str) -> int:
    if int(typed) < 1:
        raise ValueError(typed)
    return int(typed)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("url", nargs="?", default="http://127.0.0.1:8000")
    parser.add_argument("--requests", type=positive, default=64, help="in all (64)")
    parser.add_argument("--clients", type=positive, help="the most at once (all)")
    parser.add_argument("--input", type=positive, default=128, help="tokens of a prompt (128)")
    parser.add_argument("--output", type=positive, default=128, help="tokens of an answer (128)")
    parser.add_argument("--vocab", type=positive, default=32000, help="ids are below this (32000)")
    parser.add_argument("--temperature", type=float, default=0.0, help="0 is greedy (0)")
    parser.add_argument("--model", default="any", help="its name, for a server that needs it")
    parser.add_argument("--wait", type=float, default=0.0, help="seconds for the server to start")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    options = parser.parse_args()
    if urlsplit(options.url).scheme != "http":
        parser.error(f"the URL must begin with http://, not '{options.url}'")
    return options


def main() -> int:
    options = read_options()
    url, clients = urlsplit(options.url), min(options.clients or options.requests, options.requests)
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    requests = [make_request(url, options) for _ in range(options.requests)]
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, clients + 64), hard_limit))
        asyncio.run(wait_for_server(url, options.wait))
        start, own_start = time.perf_counter(), time.process_time()
        streams = asyncio.run(send_all(url, requests, clients))
    except (OSError, ValueError) as failure:
        sys.exit(f"cannot open {clients} connections to {options.url}: {failure}")
    seconds, own_seconds = time.perf_counter() - start, time.process_time() - own_start
    faults = [fault for stream in streams if (fault := stream.fault(options.output))]
    if faults:
        sys.exit(f"{len(faults)} of {len(streams)} requests went wrong; {faults[0]}")
    results = measure(streams, seconds, own_seconds)
    if options.json:
        print(json.dumps(results, indent=2))
    else:
        show(results)
    return 0


if __name__ == "__main__":
    sys.exit(main())
