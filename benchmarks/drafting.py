#!/usr/bin/env python3
"""Times `stridewise serve` with and without speculation in alternated rounds, and prints a table.

The server is started anew on the loopback address for every measurement. A rate counts the tokens after a
reply's first, and ratios are taken within a round. It fails if drafts change a text.
"""

import argparse
import difflib
import http.client
import json
import shlex
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare_servers import PATIENCE_SECONDS, ratio_text, running

ROOT = Path(__file__).resolve().parent.parent
LEAST_COPIED = 0.9
FILE = """\
import csv
from dataclasses import dataclass


@dataclass
class Item:
    name: str
    price: float
    count: int


def read_items(path):
    # Each row has a name, a price and a count.
    with open(path, newline="") as file:
        return [Item(row[0], float(row[1]), int(row[2])) for row in csv.reader(file)]


def total_value(items):
    return sum(item.price * item.count for item in items)


def running_low(items, limit=5):
    # These must be ordered again before the weekend.
    return sorted(item.name for item in items if item.count < limit)


def apply_discount(items, percent):
    if not 0 <= percent <= 100:
        raise ValueError("the discount must be between 0 and 100")
    for item in items:
        item.price = round(item.price * (1 - percent / 100), 2)


def sell(items, name, count):
    for item in items:
        if item.name == name:
            if item.count < count:
                raise ValueError(f"only {item.count} of {name} are left")
            item.count -= count
            return item.price * count
    raise KeyError(name)


def print_report(items):
    for item in sorted(items, key=lambda item: item.name):
        print(f"{item.name:20} {item.count:5} {item.price:8.2f}")
    print(f"Total value: {total_value(items):.2f}")
    print("Running low:", ", ".join(running_low(items)))


if __name__ == "__main__":
    stock = read_items("stock.csv")
    apply_discount(stock, 10)
    print_report(stock)
"""
QUESTIONS = (
    "Write a story about a lighthouse keeper who finds a letter.",
    "Explain to a beginner how a bicycle's gears work.",
    "What should I think about before adopting a dog?",
)


@dataclass(frozen=True)
class Case:
    name: str
    model: str
    drafting: str  # the argument that turns it on
    requests: list[dict[str, Any]]
    original: str = ""  # what the reply must copy


@dataclass(frozen=True)
class Figures:
    texts: list[str]
    rate: float  # tokens a second
    accepted: int
    rejected: int


def stream(port: int, fields: dict[str, Any]) -> tuple[str, float, dict[str, Any]]:
    """The text, the seconds from its first token to its last, and the usage."""
    route = "/v1/chat/completions" if "messages" in fields else "/v1/completions"
    body = json.dumps(fields | {"stream": True, "stream_options": {"include_usage": True}})
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    connection.request("POST", route, body, {"Content-Type": "application/json"})
    lines = [(time.monotonic(), line) for line in connection.getresponse() if line.strip()]
    events = [json.loads(line[6:]) for _, line in lines if line.startswith(b"data: {")]
    if not events or "usage" not in events[-1]:
        sys.exit(f"a request failed: {lines[-2:]}")
    choices = [event["choices"][0] for event in events[:-1]]
    text = "".join(one["delta"]["content"] or "" if "delta" in one else one["text"] for one in choices)
    return text, lines[-1][0] - lines[0][0], events[-1]["usage"]


def measure(command: list[str], requests: list[dict[str, Any]]) -> Figures:
    with running(shlex.join(command)) as port:
        stream(port, {"prompt": [99] * 32, "max_tokens": 4})  # a warm-up
        texts, seconds, usages = zip(*(stream(port, fields) for fields in requests), strict=True)
    details = [usage["completion_tokens_details"] for usage in usages]
    return Figures(
        list(texts),
        sum(usage["completion_tokens"] - 1 for usage in usages) / sum(seconds),
        sum(one["accepted_prediction_tokens"] for one in details),
        sum(one["rejected_prediction_tokens"] for one in details),
    )


def cases_of(options: argparse.Namespace) -> dict[str, Case]:
    original = options.file.read_text() if options.file else FILE
    first_line, _, rest = original.partition("\n")
    task = "An exact copy of the file:"
    prompt = f"The file:\n```\n{original}```\n\n{task}\n```\n{first_line}"
    rewriting = {"prompt": prompt, "temperature": 0, "stop": "```", "max_tokens": len(original) // 2}
    chats = [
        {"messages": [{"role": "user", "content": question}], "max_tokens": options.output_tokens}
        for question in QUESTIONS
    ]
    sampled = [chat | {"temperature": 1, "seed": 1} for chat in chats]
    greedy = [chat | {"temperature": 0} for chat in chats]
    return {
        "rewrite": Case("Rewriting a file", options.model, "speculation=lookup", [rewriting], rest),
        "sampled": Case("Free sampled text", options.model, "speculation=lookup", sampled),
        "draft": Case(
            "Greedy text, a draft model", options.larger_model, f"draft_model={options.model}", greedy
        ),
    }


def run_round(case: Case, server: list[str], drafts_first: bool) -> tuple[Figures, Figures]:
    """Without drafts and with them."""
    settings = ["speculation=off", case.drafting]
    results = {
        setting: measure([*server, f"model={case.model}", setting], case.requests)
        for setting in (reversed(settings) if drafts_first else settings)
    }
    plain, drafted = (results[setting] for setting in settings)
    if plain.texts != drafted.texts:
        sys.exit(f"{case.name}: drafts changed the text from {plain.texts} to {drafted.texts}")
    likeness = difflib.SequenceMatcher(None, case.original.split(), plain.texts[0].split(), autojunk=False)
    if case.original and likeness.ratio() < LEAST_COPIED:
        sys.exit(f"{case.name}: the model did not copy the file, but wrote {plain.texts[0]!r}")
    return plain, drafted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keys", nargs="*", metavar="KEY=VALUE", help="for every server, such as threads=2")
    parser.add_argument("--program", default=str(ROOT / "build/stridewise"))
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--larger-model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--file", type=Path, help="to rewrite, in place of a short Python program")
    parser.add_argument(
        "--case", action="append", choices=("rewrite", "sampled", "draft"), help="default: all"
    )
    for name, default in (("output-tokens", 192), ("rounds", 5)):
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    options = parser.parse_args()
    if options.output_tokens < 2 or options.rounds < 1:
        parser.error("give at least two output tokens and one round")
    server = [options.program, "serve", "port={port}", *options.keys]

    print("| Case | Tokens/s without drafts | With them | Ratio | Drafted tokens accepted |")
    print("|---|---|---|---|---|")
    for key, case in cases_of(options).items():
        if options.case and key not in options.case:
            continue
        pairs = [run_round(case, server, number % 2 == 1) for number in range(options.rounds)]
        accepted = sum(drafted.accepted for _, drafted in pairs)
        print(
            f"| {case.name} | {statistics.median(plain.rate for plain, _ in pairs):.0f} "
            f"| {statistics.median(drafted.rate for _, drafted in pairs):.0f} "
            f"| {ratio_text([drafted.rate / plain.rate for plain, drafted in pairs])} "
            f"| {accepted} of {accepted + sum(drafted.rejected for _, drafted in pairs)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
