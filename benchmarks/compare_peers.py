#!/usr/bin/env python3
"""Times Stridewise against llama.cpp, ik_llama.cpp and OpenVINO GenAI in alternated runs, and prints a table.

Each engine first tries its candidate settings once and keeps the fastest. The engines then take
turns for several rounds. A ratio is taken within a round, against the better llama.cpp of that round, and
against OpenVINO. The case `start` runs from launch to exit for one token, so its rate is starts a second.
"""

import argparse
import importlib
import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Case:
    name: str
    prompt: int  # tokens that are prefilled: timed if there are no steps
    steps: int = 0
    sequences: int = 1


CASES = [
    Case("prefill-512", 512),
    Case("prefill-2048", 2048),
    Case("decode-short", 0, 128),
    Case("decode-2048", 2048, 64),
    Case("decode-16x1024", 1024, 16, 16),
]
START = Case("start", 0, 1)
START_PROMPT = "Once upon a time"

OPENVINO = "OpenVINO"

# A llama.cpp this far behind the other in the trial cannot be the better one, so it sits out the rounds.
HOPELESS_SHARE = 0.6

# What `score compare_exact=true` may give at most: (settings, mean KL, mean change in log-probability).
QUALITY_LIMITS = [
    ("quantization=int8", 0.003, 0.067),
    ("quantization=int4", 0.203, None),
    ("quantize_kvcache=true kv_quant_dtype=int8", None, 0.03),
    ("quantize_kvcache=true kv_quant_dtype=int4", 0.031, None),
]


@dataclass
class Engine:
    name: str
    candidates: Callable[[Case], list[str]]  # none for a case that it sits out
    tokens_per_second: Callable[[Case, str], float]


def runs_per_second(run: Callable[[], object]) -> float:
    began = time.monotonic()
    run()
    return 1 / (time.monotonic() - began)


@cache
def openvino_pipeline(gguf: str, attention: str, threads: int) -> Any:
    genai = importlib.import_module("openvino_genai")
    return genai.LLMPipeline(gguf, "CPU", ATTENTION_BACKEND=attention, INFERENCE_NUM_THREADS=threads)


@dataclass
class Runner:
    options: argparse.Namespace
    memory_shares: dict[str, list[float]] = field(default_factory=dict)

    def output_of(self, program: Path, arguments: str, *paths: str) -> str:
        command = [str(program), *arguments.split(), *paths]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} failed with status {done.returncode}:\n{done.stderr[-2000:]}")
        return done.stdout or done.stderr  # where ik_llama.cpp prints its batched table

    def stridewise(self, arguments: str, *more: str) -> Any:
        arguments += f" dtype=float16 threads={self.options.threads} --json"
        return json.loads(self.output_of(self.options.stridewise, arguments, *self.options.keys, *more))

    def peer(self, program: Path, arguments: str, *more: str) -> str:
        return self.output_of(program, f"{arguments} -t {self.options.threads} -m", self.options.gguf, *more)

    def time_stridewise(self, case: Case, order: str) -> float:
        if case == START:
            arguments = f"decode quantization={self.options.quantization} max_new_tokens=1"
            return runs_per_second(lambda: self.stridewise(arguments, f"prompt={START_PROMPT}"))
        arguments = (
            f"bench quantization={self.options.quantization} per_device_batch_size={case.sequences}"
            f" prefill_cache_axis_order={order} ar_cache_axis_order={order}"
            f" max_prefill_predict_length={max(case.prompt, 1)}"
            f" max_target_length={case.prompt + max(case.steps, 1)}"
        )
        # The peers report means, and their context grows as they step: ours stays at its mean.
        if case.steps == 0:
            result = self.stridewise(
                f"{arguments} inference_microbenchmark_stages=prefill inference_microbenchmark_loop_iters=2"
                f" inference_microbenchmark_prefill_lengths={case.prompt}"
            )
            return 1000 * case.prompt / float(result["prefill"][str(case.prompt)]["time_in_ms_mean"])
        step = self.stridewise(
            f"{arguments} inference_microbenchmark_stages=generate cache_fill={case.prompt + case.steps // 2}"
            f" inference_microbenchmark_loop_iters={case.steps}"
        )["autoregressive"]
        self.memory_shares.setdefault(case.name, []).append(step["share_of_memory_limit"])
        return 1000 * case.sequences / float(step["step_in_ms_mean"])

    def time_single(self, folder: Path, case: Case, settings: str, at_depth: str) -> float:
        work = f"-p {case.prompt} -n 0" if case.steps == 0 else f"-p 0 -n {case.steps}"
        if case.steps and case.prompt:
            work = at_depth
        repeats = 2 if case.prompt <= 512 else 1  # a long run is its own average
        results = json.loads(self.peer(folder / "llama-bench", f"{work} {settings} -r {repeats} -o json"))
        return float(max(results[-1]["samples_ts"]))  # the best: ik_llama.cpp's first run is cold

    def time_batch(self, folder: Path, case: Case, settings: str) -> float:
        context = case.sequences * (case.prompt + 2 * case.steps)
        work = f"-c {context} -npp {case.prompt} -ntg {case.steps} -npl {case.sequences}"
        output = self.peer(folder / "llama-batched-bench", f"{work} {settings}")
        table = [line.split("|") for line in output.splitlines() if line.startswith("|")]
        headings = [heading.strip() for heading in table[0]]
        return float(table[-1][headings.index("S_TG t/s")])

    def time_llama_cpp(self, case: Case, settings: str) -> float:
        if case == START:
            program = self.options.llama_cpp / "llama-completion"
            arguments = f"-n 1 -c 512 -no-cnv --no-warmup -fit off {settings}"
            return runs_per_second(lambda: self.peer(program, arguments, "-p", START_PROMPT))
        if case.sequences > 1:  # -pps prefills once and copies that into each sequence's own cache
            return self.time_batch(self.options.llama_cpp, case, f"{settings} -pps")
        return self.time_single(
            self.options.llama_cpp, case, settings, f"-p 0 -n {case.steps} -d {case.prompt}"
        )

    def time_ik_llama_cpp(self, case: Case, settings: str) -> float:
        if case.sequences > 1:
            return self.time_batch(self.options.ik_llama_cpp, case, settings)
        return self.time_single(
            self.options.ik_llama_cpp, case, settings, f"-p 0 -n 0 -gp {case.prompt},{case.steps}"
        )

    def time_openvino(self, case: Case, attention: str) -> float:
        numpy, openvino = map(importlib.import_module, ("numpy", "openvino"))
        pipeline = openvino_pipeline(self.options.gguf, attention, self.options.threads)

        def rate() -> float:
            tokens = random.choices(range(100, 20000), k=max(case.prompt, 1))  # new, so no prefix is reused
            prompt = openvino.Tensor(numpy.array([tokens]))
            figures = pipeline.generate(prompt, max_new_tokens=case.steps + 1, ignore_eos=True).perf_metrics
            return float(
                1000 / figures.get_tpot().mean if case.steps else 1000 * case.prompt / figures.get_ttft().mean
            )

        return max(rate(), rate())


def stridewise_candidates(case: Case) -> list[str]:
    return ["0213", "0231"] if case.steps > 1 else ["0213"]


def openvino_candidates(case: Case) -> list[str]:
    return [] if case == START or case.sequences > 1 else ["PA", "SDPA"]


# Candidates come in the order of their speed on SmolLM2-135M, so that a short list keeps the likely best.
def llama_cpp_candidates(case: Case) -> list[str]:
    if case == START:
        return ["--repack", "--no-repack"]
    quantized = "-fa on -ctk q8_0 -ctv q8_0"
    if case.steps == 0:
        return ["-fa on", "-fa on -ub 128", "-fa off", quantized]
    return ["-fa off", quantized, "-fa on"] if case.prompt else ["-fa on", quantized, "-fa off"]


def ik_llama_cpp_candidates(case: Case) -> list[str]:
    if case == START:
        return []
    if case.sequences > 1:
        return ["-fa on -rtr", "-fa on -rtr -ctk q8_0 -ctv q8_0"]
    plain, quantized, merged = "-fa 1 -rtr 1", "-fa 1 -rtr 1 -ctk q8_0 -ctv q8_0", "-fa 1 -rtr 1 -mqkv 1"
    unfused, unpacked = "-fa 0 -rtr 1", "-fa 1 -rtr 0"
    if case.steps and case.prompt:
        return [quantized, unfused, plain, merged, unpacked]
    if case.steps:
        return [merged, plain, unfused, quantized, unpacked]
    return [
        quantized,
        unpacked,  # the best for K-quants
        plain,
        f"{quantized} -ub 128",
        f"{plain} -ub 128",
        merged,
        f"{plain} -ub 256",
        unfused,
    ]


def run_once(engine: Engine, case: Case, settings: str) -> float:
    rate = engine.tokens_per_second(case, settings)
    print(f"{case.name}: {engine.name} {settings}: {rate:.1f}", file=sys.stderr)
    return rate


def compare(case: Case, engines: list[Engine], options: argparse.Namespace) -> tuple[str, str]:
    """A row of the table of speeds, and one of the table of settings. The first engine is ours."""
    taking_part = [
        engine
        for engine in engines
        if engine.candidates(case) and f"{engine.name}:{case.name}" not in options.skip
    ]
    trials = {
        engine.name: max(
            (run_once(engine, case, s), s) for s in engine.candidates(case)[: options.candidates]
        )
        for engine in taking_part
    }
    ours, *peers = taking_part
    llamas = [peer for peer in peers if peer.name != OPENVINO]
    best_trial = max((trials[peer.name][0] for peer in llamas), default=0)
    peers = [
        peer for peer in peers if peer not in llamas or trials[peer.name][0] >= HOPELESS_SHARE * best_trial
    ]
    rates: dict[str, list[float]] = {engine.name: [] for engine in [ours, *peers]}
    first_round = 1 if options.candidates == 1 else 0  # a trial with nothing to choose is a fair round
    for name in rates if first_round else []:
        rates[name].append(trials[name][0])
    for index in range(first_round, options.rounds):
        for engine in [ours, *peers] if index % 2 == 0 else [*reversed(peers), ours]:
            rates[engine.name].append(run_once(engine, case, trials[engine.name][1]))

    def ratio(rivals: list[str]) -> str:
        if not rivals:
            return ""
        ratios = [rate / max(rates[name][i] for name in rivals) for i, rate in enumerate(rates[ours.name])]
        return f"**{statistics.median(ratios):.2f}** ({min(ratios):.2f} to {max(ratios):.2f})"

    def speed(name: str) -> str:
        if name in rates:
            return f"{statistics.median(rates[name]):.1f}"
        return f"{trials[name][0]:.1f} (trial)" if name in trials else "not run"

    over_llamas = ratio([peer.name for peer in peers if peer in llamas])
    over_openvino = ratio([peer.name for peer in peers if peer not in llamas])
    return (
        table_row(case.name, *(speed(engine.name) for engine in engines), over_llamas, over_openvino),
        table_row(case.name, *(f"`{trials[e.name][1]}`" if e.name in trials else "" for e in engines)),
    )


def table_row(*cells: str) -> str:
    return "| " + " | ".join(cells) + " |"


def print_table(headings: list[str], rows: list[str]) -> None:
    print("\n".join([table_row(*headings), "|---" * len(headings) + "|", *rows]), end="\n\n", flush=True)


def print_quality(runner: Runner, text: str) -> None:
    def cell(value: float, limit: float | None) -> str:
        return f"{value:.4f}" + (
            "" if limit is None else f" ({'within' if value <= limit else 'OVER'} {limit})"
        )

    rows = []
    for settings, most_kl, most_change in QUALITY_LIMITS:
        windows = "max_prefill_predict_length=257 max_target_length=512 windows=16"
        score = runner.stridewise(f"score {settings} {windows} compare_exact=true", f"text_file={text}")
        kl, change = cell(score["mean_kl"], most_kl), cell(score["mean_logprob_change"], most_change)
        rows.append(table_row(f"`{settings}`", f"{score['perplexity']:.3f}", kl, change))
    print_table(["Settings", "Perplexity", "Mean KL", "Mean change in log-probability"], rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keys", nargs="+", metavar="key=value", help="Stridewise's model, or its shape")
    parser.add_argument("--llama-cpp", type=Path, required=True, help="the folder with its programs")
    parser.add_argument("--ik-llama-cpp", type=Path, required=True, help="likewise")
    parser.add_argument("--gguf", required=True, help="the same model, for the peers")
    parser.add_argument(
        "--quantization", default="int8", choices=["int8", "int4", ""], help="empty for the model's own types"
    )
    parser.add_argument(
        "--stridewise", type=Path, default=Path(__file__).resolve().parents[1] / "build/stridewise"
    )
    parser.add_argument("--openvino", action="store_true", help="also time the openvino-genai package")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 100), metavar="N")
    parser.add_argument(
        "--candidates", type=int, choices=range(1, 100), metavar="N", help="try only the first N"
    )
    parser.add_argument(
        "--case", action="append", choices=[case.name for case in [*CASES, START]], help="default: all"
    )
    parser.add_argument(
        "--skip", action="append", default=[], metavar="PEER:CASE", help="leave out a slow run"
    )
    parser.add_argument(
        "--text", help="WikiText-2's test split: also check quality against SmolLM2-135M's limits"
    )
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    runner = Runner(options)
    engines = [
        Engine("Stridewise", stridewise_candidates, runner.time_stridewise),
        Engine("llama.cpp", llama_cpp_candidates, runner.time_llama_cpp),
        Engine("ik_llama.cpp", ik_llama_cpp_candidates, runner.time_ik_llama_cpp),
    ]
    if options.openvino:
        engines.append(Engine(OPENVINO, openvino_candidates, runner.time_openvino))
    cases = [case for case in [*CASES, START] if case.name in (options.case or [case.name])]
    rows = [compare(case, engines, options) for case in cases]
    names = [engine.name for engine in engines]
    print_table(
        ["Tokens a second", *names, "Over the better llama.cpp (range)", "Over OpenVINO"],
        [speeds for speeds, _ in rows],
    )
    print_table(["Settings", *names], [settings for _, settings in rows])
    shares = [
        table_row(name, f"{statistics.median(s[-options.rounds :]):.0%}")
        for name, s in runner.memory_shares.items()
    ]
    print_table(["Stridewise", "Share of the measured memory bandwidth"], shares)
    if options.text:
        print_quality(runner, options.text)


if __name__ == "__main__":
    main()
