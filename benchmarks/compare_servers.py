#!/usr/bin/env python3
"""Puts OpenAI-compatible servers under one load in alternated rounds, and prints a table.

Each SERVER is NAME=COMMAND, with {port} in the command. It is started anew on the loopback address for
every round, so that only one runs at a time and none has seen the prompts. Ratios are taken within a round.
OpenVINO GenAI has no server, so it gets the prompts as one batch, with no cost of HTTP and no latencies.
"""

import argparse
import http.client
import importlib
import json
import math
import random
import shlex
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Figures:
    output_rate: float  # tokens a second, over all clients
    first_token_ms: float  # the median
    per_token_ms: float  # likewise


def is_healthy(port: int) -> bool:
    try:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False


@contextmanager
def running(command: str) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [word.replace("{port}", str(port)) for word in shlex.split(command)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not is_healthy(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{shlex.join(words)} did not come up; run it to see why")
                time.sleep(0.1)
            yield port
        finally:
            server.terminate()


def stream(port: int, prompt: list[int], output_tokens: int) -> tuple[float, float]:
    """The seconds to the first event and to the last."""
    fields = {"prompt": prompt, "max_tokens": output_tokens, "temperature": 0, "ignore_eos": True}
    body = json.dumps(fields | {"stream": True, "stream_options": {"include_usage": True}})
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    began = time.monotonic()
    connection.request("POST", "/v1/completions", body, {"Content-Type": "application/json"})
    events = [
        (time.monotonic() - began, line) for line in connection.getresponse() if line.startswith(b"data: {")
    ]
    usage = json.loads(events[-1][1][6:]).get("usage", {}) if events else {}
    if usage.get("completion_tokens") != output_tokens:
        sys.exit(f"a request did not get its {output_tokens} tokens: {events[-1:]}")
    return events[0][0], events[-1][0]


def measure(command: str, prompts: list[list[int]], output_tokens: int) -> Figures:
    with running(command) as port, ThreadPoolExecutor(len(prompts)) as clients:
        stream(port, [99] * 32, 4)  # a warm-up
        began = time.monotonic()
        times = list(clients.map(lambda prompt: stream(port, prompt, output_tokens), prompts))
        seconds = time.monotonic() - began
    return Figures(
        len(prompts) * output_tokens / seconds,
        1000 * statistics.median(first for first, _ in times),
        1000 * statistics.median(last - first for first, last in times) / (output_tokens - 1),
    )


def measure_openvino(gguf: str, prompts: list[list[int]], output_tokens: int) -> Figures:
    numpy, openvino, genai = map(importlib.import_module, ("numpy", "openvino", "openvino_genai"))
    scheduler = genai.SchedulerConfig()
    scheduler.max_num_batched_tokens = sum(map(len, prompts))  # its fastest: all prompts in one step
    pipeline = genai.ContinuousBatchingPipeline(gguf, scheduler, "CPU")

    def generate(batch: list[list[int]], tokens: int) -> None:
        config = genai.GenerationConfig(max_new_tokens=tokens, ignore_eos=True)
        results = pipeline.generate(
            [openvino.Tensor(numpy.array([row])) for row in batch], [config] * len(batch)
        )
        if any(len(result.m_generation_ids[0]) != tokens for result in results):
            sys.exit(f"OpenVINO did not give every prompt its {tokens} tokens")

    generate([[99] * 32], 4)  # a warm-up
    began = time.monotonic()
    generate(prompts, output_tokens)
    return Figures(len(prompts) * output_tokens / (time.monotonic() - began), math.nan, math.nan)


def ratio_text(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("servers", nargs="+", metavar="SERVER")
    for name, default in (("clients", 16), ("prompt-tokens", 512), ("output-tokens", 128), ("rounds", 3)):
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument(
        "--openvino", metavar="GGUF", help="also time this file with the openvino-genai package"
    )
    options = parser.parse_args()
    if options.output_tokens < 2 or not all(
        "=" in server and "{port}" in server for server in options.servers
    ):
        parser.error(
            "give at least two output tokens, and each server as NAME=COMMAND with {port} in the command"
        )
    peers: dict[str, Callable[[list[list[int]], int], Figures]] = {
        name: partial(measure, command)
        for name, command in (server.split("=", 1) for server in options.servers)
    }
    if options.openvino:
        peers["OpenVINO GenAI"] = partial(measure_openvino, options.openvino)
    results: dict[str, list[Figures]] = {name: [] for name in peers}
    for number in range(options.rounds):
        draw = random.Random(number)
        prompts = [draw.choices(range(100, 20000), k=options.prompt_tokens) for _ in range(options.clients)]
        for name in reversed(peers) if number % 2 else peers:
            results[name].append(peers[name](prompts, options.output_tokens))

    first = next(iter(results.values()))
    print("| Server | Tokens/s | First token, ms | Each later, ms | The first's rate over its | And wait |")
    print("|---|---|---|---|---|---|")
    for name, rounds in results.items():
        pairs = list(zip(first, rounds, strict=True))
        print(
            f"| {name} | {statistics.median(one.output_rate for one in rounds):.0f} "
            f"| {statistics.median(one.first_token_ms for one in rounds):.0f} "
            f"| {statistics.median(one.per_token_ms for one in rounds):.2f} "
            f"| {ratio_text([ours.output_rate / other.output_rate for ours, other in pairs])} "
            f"| {ratio_text([ours.first_token_ms / other.first_token_ms for ours, other in pairs])} |"
        )


if __name__ == "__main__":
    main()
