#!/usr/bin/env python3
"""An OpenAI-compatible server with known delays and planted faults, on the loopback address.

A token is a word. Token i of an answer is due `--first-ms` plus i times `--token-ms` after the request got
its slot. It ends by itself after `--lifetime` seconds.
"""

import argparse
import asyncio
import itertools
import json
import os
import resource
import signal
import subprocess
import sys
import zlib

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--port", type=int, required=True)
parser.add_argument("--first-ms", type=float, default=0)
parser.add_argument("--token-ms", type=float, default=0)
parser.add_argument("--per-event", type=int, default=1, help="tokens in each event after the first")
parser.add_argument("--slots", type=int, default=100_000)
parser.add_argument("--lifetime", type=float, default=300)
parser.add_argument("--key")
parser.add_argument("--record", help="a file that gets its arguments and each request, as JSON lines")
parser.add_argument("--pids", help="start two workers that ignore SIGTERM, and list all three ids here")
parser.add_argument("--label", help="any text")
parser.add_argument("--mode", default="right", help="faults, separated by commas")
options = parser.parse_args()
modes = options.mode.split(",")
numbers = itertools.count()


def record(entry):
    if options.record:
        with open(options.record, "a") as file:
            file.write(json.dumps(entry) + "\n")


def chunk(event):
    data = b"data: %s\n\n" % (event if isinstance(event, bytes) else json.dumps(event).encode())
    return b"%x\r\n%s\r\n" % (len(data), data)


def page(status, document):
    body = json.dumps(document).encode()
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


def token_event(body, words):
    choice = {"delta": {"content": "".join(words)}} if "messages" in body else {"text": "".join(words)}
    if body.get("logprobs"):
        best, rest = (-0.9, -1.9) if "blurred" in modes else (-0.1, -3.9)
        rivals = {f" r{i}": rest for i in range(4)}
        choice["logprobs"] = {
            "tokens": words,
            "token_logprobs": [best] * len(words),
            "top_logprobs": [{word: best, **rivals} for word in words],
        }
    return {"choices": [choice]}


async def stream(body, writer, fault):
    loop = asyncio.get_running_loop()
    began = loop.time()
    prompt = body.get("prompt") or " ".join(turn["content"] for turn in body["messages"])
    count = body["max_tokens"] // 2 + 1 if "short" in modes else body["max_tokens"]
    seed = zlib.crc32(prompt.encode()) + ("wrong" in modes)
    writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
    if "messages" in body:
        writer.write(chunk({"choices": [{"delta": {"role": "assistant", "content": ""}}]}))
    sent = 0
    while sent < count:
        end = min(sent + options.per_event if sent else 1, count)
        await asyncio.sleep(began + (options.first_ms + (end - 1) * options.token_ms) / 1000 - loop.time())
        writer.write(chunk(token_event(body, [f" w{(seed + i) % 9973}" for i in range(sent, end)])))
        sent = end
        if fault == "cut":
            raise ConnectionError
        if fault == "stall":
            await asyncio.sleep(options.lifetime)
        if fault == "error":
            writer.write(chunk({"error": {"message": "the engine died"}}))
    writer.write(
        chunk({"choices": [{"text": "", "finish_reason": "stop" if "short" in modes else "length"}]})
    )
    if "no_usage" not in modes:
        template = 7 if "messages" in body else 1
        usage = {"prompt_tokens": template + len(prompt.split()), "completion_tokens": count}
        writer.write(chunk({"choices": [], "usage": usage | {"prompt_tokens_details": {"cached_tokens": 1}}}))
    writer.write(chunk(b"[DONE]") + b"0\r\n\r\n")


async def complete(body, writer, slots):
    record(body)
    is_timed = body["max_tokens"] > 20  # longer than a warm-up, a count of tokens or a check
    if is_timed and "crash" in modes:
        print("out of memory, as planted", flush=True)
        os._exit(3)
    fault = (
        ["", "status", "cut", "stall", "error"][next(numbers) % 5] if is_timed and "faulty" in modes else ""
    )
    if fault == "status" or (body.get("logprobs") and "no_scores" in modes):
        writer.write(page(400, {"error": {"message": "not this one"}}))
        return
    async with slots:
        await stream(body, writer, fault)


async def converse(reader, writer, slots):
    try:
        while True:
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            if first.startswith("GET /health"):
                writer.write(page(503 if "never" in modes else 200, {}))
            elif options.key and headers.get("authorization") != f"Bearer {options.key}":
                writer.write(page(401, {"error": "no key"}))
            elif first.startswith("GET /v1/models"):
                writer.write(page(200, {"data": [{"id": "stand-in"}]}))
            else:
                await complete(json.loads(body), writer, slots)
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main():
    slots = asyncio.Semaphore(options.slots)
    await asyncio.start_server(
        lambda reader, writer: converse(reader, writer, slots), "127.0.0.1", options.port, backlog=4096
    )
    await asyncio.sleep(options.lifetime)
    os._exit(0)


record({"arguments": sys.argv[1:]})
print("loading the model", flush=True)
if "dies" in modes:
    sys.exit("no such quantization")
if options.pids:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    workers = [
        subprocess.Popen(["sleep", str(options.lifetime)], start_new_session=apart) for apart in (False, True)
    ]
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with open(options.pids, "a") as file:
        print(os.getpid(), *(worker.pid for worker in workers), file=file)
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
asyncio.run(main())
