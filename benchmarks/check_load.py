#!/usr/bin/env python3
"""Checks the figures of `stridewise load`, and prints a table.

Without --server, against a stand-in whose delays are known. With it, against GuideLLM on that server in
alternated rounds. The server is started anew on the loopback address for each, so it has seen no prompt.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from compare_servers import ratio_text, running

STAND_IN = Path(__file__).parent.parent / "tests/support/stand_in_server.py"

# Streams, milliseconds to the first token and between tokens, tokens in an event, and tokens in an answer.
KNOWN_DELAYS = [(8, 200, 20, 1, 33), (8, 200, 20, 4, 33), (1000, 2000, 200, 1, 17)]

# Our name for each figure, and GuideLLM's with its statistic.
FIGURES = {
    "output_throughput": ("output_tokens_per_second", "mean"),
    "median_ttft_ms": ("time_to_first_token_ms", "median"),
    "median_tpot_ms": ("inter_token_latency_ms", "median"),
}


def output_of(command: list[str]) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def load(program: str, server: str, keys: str) -> dict[str, float]:
    with running(server) as port, tempfile.TemporaryDirectory() as folder:
        places = [
            f"url=http://127.0.0.1:{port}",
            f"base_output_directory={folder}",
            f"history_file={folder}/h",
        ]
        figures: dict[str, float] = json.loads(output_of([program, "load", "--json", *places, *keys.split()]))
    return figures


def guidellm(options: argparse.Namespace) -> dict[str, float]:
    with running(options.server) as port, tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        settings = {
            "backend": f"openai_http,target=http://127.0.0.1:{port},request_format=/v1/completions",
            "profile": f"concurrent,streams={options.concurrency}",
            "constraint": f"max_requests,count={options.requests}",
            "tokenizer": f"huggingface_auto,model={options.tokenizer}",
            "data": "synthetic_text,prompt_tokens=256,output_tokens=64",
            "output": f"json,path={report}",
        }
        flags = [f"--{name}=kind={value}" for name, value in settings.items()]
        output_of([options.guidellm, "run", "--disable-console", *flags])
        metrics = json.loads(report.read_text())["benchmarks"][0]["metrics"]
    return {ours: metrics[name]["successful"][statistic] for ours, (name, statistic) in FIGURES.items()}


def check_known_delays(program: str) -> None:
    print("| Streams | Tokens in an event | Median TTFT | Median TPOT |\n|---|---|---|---|")
    for streams, first_ms, token_ms, per_event, tokens in KNOWN_DELAYS:
        server = shlex.join([sys.executable, str(STAND_IN)])
        server += f" --port {{port}} --first-ms {first_ms} --token-ms {token_ms} --per-event {per_event}"
        keys = f"concurrency={streams} requests={3 * streams} prompt_tokens=32 output_tokens={tokens}"
        figures = load(program, server, keys)
        errors = figures["median_ttft_ms"] / first_ms - 1, figures["median_tpot_ms"] / token_ms - 1
        print(f"| {streams} | {per_event} | {errors[0]:+.1%} | {errors[1]:+.1%} |", flush=True)


def compare_with_guidellm(options: argparse.Namespace) -> None:
    keys = f"concurrency={options.concurrency} requests={options.requests} prompt_tokens=256 output_tokens=64"
    rounds = [(load(options.program, options.server, keys), guidellm(options)) for _ in range(options.rounds)]
    print("| Figure | `load` | GuideLLM | Ratio (range) |\n|---|---|---|---|")
    for name in FIGURES:
        ours, theirs = (
            statistics.median(figures[name] for figures in side) for side in zip(*rounds, strict=True)
        )
        ratios = [first[name] / second[name] for first, second in rounds]
        print(f"| `{name}` | {ours:.1f} | {theirs:.1f} | {ratio_text(ratios)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/stridewise")
    parser.add_argument("--server", help="a command with {port}")
    parser.add_argument("--guidellm", default="guidellm")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="for GuideLLM")
    for name, default in (("concurrency", 4), ("requests", 16), ("rounds", 3)):
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    options = parser.parse_args()
    if options.server:
        compare_with_guidellm(options)
    else:
        check_known_delays(options.program)


if __name__ == "__main__":
    main()
