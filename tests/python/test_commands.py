import html
import json
import os
import pkgutil
import re
import select
import shutil
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest

import stridewise

QUICK = {
    "threads": 1,
    "per_device_batch_size": 1,
    "max_prefill_predict_length": 8,
    "max_target_length": 16,
    "inference_microbenchmark_stages": ["generate"],
    "inference_microbenchmark_loop_iters": 1,
}


def command(*words):
    return subprocess.run([sys.executable, "-B", "-m", "stridewise", *words], capture_output=True, text=True)


def test_every_command_is_a_function():
    listed = command("nonsense").stderr.split("The commands are ")[1].strip().split(", ")
    assert len(listed) > 15
    assert set(listed) <= set(stridewise.__all__)
    assert command("--version").stdout == f"stridewise {stridewise.version()}\n"


def test_what_each_release_offered_is_still_there():
    releases = Path(__file__).parent.parent.glob("data/releases/*/interface.json")
    offered = [item for file in releases for item in json.loads(file.read_text()).get("python", {}).items()]
    assert offered
    for owner, names in offered:
        found = pkgutil.resolve_name(owner)
        assert set(names) <= {*dir(found), *getattr(found, "__annotations__", ())}, owner


def test_a_function_returns_the_commands_document():
    printed = command(
        "plan", "model_name=llama3.1-8b", "target=h100,l4", "run_name=a", "quantize_kvcache=true", "--json"
    )
    document = stridewise.plan(
        model_name="llama3.1-8b", target=["h100", "l4"], run_name="a", quantize_kvcache=True, engine=None
    )
    assert document == json.loads(printed.stdout)
    assert stridewise.estimate(model_name="llama2-7b")["parameters"] == 6_738_415_616


def test_text_stays_text(tiny):
    text = "--json a,b: $(x) 'y' [1]\n"
    assert stridewise.tokenize(model=tiny, prompt=text)["tokens"] == [
        95 if c == "\n" else ord(c) - 32 for c in text
    ]
    whole = stridewise.decode(model=tiny, prompt="The sea is", max_new_tokens=12)["text"]
    stopped = stridewise.decode(model=tiny, prompt="The sea is", max_new_tokens=12, stop=["a,b", whole[3:5]])
    assert stopped["text"] == whole[: whole.index(whole[3:5])] != whole


def test_a_sweep_becomes_a_frame_and_a_page(tiny, capsys):
    axes = {
        ("prefill_cache_axis_order", "ar_cache_axis_order"): [(0, 2, 1, 3), "1203"],
        "per_device_batch_size": [1, 2],
    }
    rows = stridewise.sweep(
        model=tiny, sweep=axes, run_name="mine", **(QUICK | {"per_device_batch_size": None})
    )
    assert "note:" in capsys.readouterr().err
    for table in (stridewise.frame(rows), stridewise.frame("maxtext_output/mine"), stridewise.frame("mine")):
        points = set(zip(table["ar_cache_axis_order"], table["per_device_batch_size"], strict=True))
        assert points == {(order, batch) for order in ("0,2,1,3", "1,2,0,3") for batch in (1, 2)}
        assert (table["autoregressive_step_in_ms"] > 0).all()
    page = stridewise.report("mine")
    shown = re.fullmatch(r'<iframe sandbox srcdoc="([^"<]*)" [^>]*></iframe>', page._repr_html_())
    assert html.unescape(shown[1]) == Path(page["report_file"]).read_text()
    assert len(stridewise.history("export")) == 4
    assert "h100-1" in set(stridewise.frame(stridewise.plan(model_name="gemma-2b"))["target"])


def test_a_plan_keeps_its_page_when_the_next_replaces_the_file():
    first, second = (stridewise.plan(model_name=name) for name in ("gemma-2b", "llama2-7b"))
    assert first["report_file"] == second["report_file"]
    assert "gemma-2b" in first._repr_html_()
    assert "gemma-2b" not in second._repr_html_()


def test_errors_have_the_commands_message(tiny, capsys):
    for function, keys in [
        (stridewise.estimate, {"quantize_kvcach": True}),
        (stridewise.sweep, {"sweep.threads": "a:b"}),
    ]:
        with pytest.raises(ValueError) as raised:
            function(**keys)
        words = [f"{key}={value}" for key, value in keys.items()]
        assert f"error: {raised.value}\n" == command(function.__name__, *words).stderr
    assert "error" not in capsys.readouterr().err
    with pytest.raises(stridewise.RunError, match="autoregressive_decode_assert") as raised:
        stridewise.decode(model=tiny, max_new_tokens=3, autoregressive_decode_assert="never this")
    assert len(raised.value.document["tokens"]) == 3
    with pytest.raises(stridewise.InputError, match="no.such"):
        stridewise.serve(model="./no/such", port=0)
    with pytest.raises(stridewise.InputError, match="prompt=aaa.*text_file"):
        stridewise.tokenize(model=tiny, prompt="a" * 10**7)


def children_of(pid):
    return [
        int(child)
        for task in Path(f"/proc/{pid}/task").iterdir()
        for child in (task / "children").read_text().split()
    ]


LONG_BENCH = """
import sys, stridewise
try:
    stridewise.bench(model=sys.argv[1], threads=1, inference_microbenchmark_loop_iters=10**7)
except (KeyboardInterrupt, stridewise.RunError) as error:
    print(type(error).__name__, error)
"""


@pytest.mark.parametrize("ending", ["interrupt", "abort"])
def test_the_interpreter_outlives_its_program(python, tiny, ending):
    process = python(LONG_BENCH, tiny)
    assert any("cache:" in line for line in process.stderr)  # shown while it runs
    program = children_of(process.pid)[0]
    os.kill(*((process.pid, signal.SIGINT) if ending == "interrupt" else (program, signal.SIGABRT)))
    printed = process.communicate(timeout=60)[0]
    assert printed.startswith(
        "KeyboardInterrupt" if ending == "interrupt" else "RunError stridewise was ended by SIGABRT"
    )
    assert not Path(f"/proc/{program}").exists()


def test_a_server_runs_beside_the_interpreter_and_hides_its_key(tiny):
    with stridewise.serve(model=tiny, port=0, threads=1, api_key="open sesame") as server:
        assert all(
            b"sesame" not in Path(f"/proc/{pid}/cmdline").read_bytes() for pid in children_of(os.getpid())
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with pytest.raises(urllib.error.HTTPError, match="401"):
            direct.open(server.url + "/v1/models", timeout=30)
        figures = stridewise.load(
            url=server.url, api_key="open sesame", requests=4, concurrency=2, prompt_tokens=8, output_tokens=4
        )
    assert (figures["completed"], figures["failed"]) == (4, 0)
    assert server.close()["url"] == server.url
    assert children_of(os.getpid()) == []


LEFT_SERVING = """
import sys, stridewise
server = stridewise.serve(model=sys.argv[1], port=0)
print(server.url, flush=True)
server.wait()
"""


def test_a_server_ends_with_an_interpreter_that_is_killed(python, tiny):
    process = python(LEFT_SERVING, tiny)
    process.stdout.readline()
    server = os.pidfd_open(children_of(process.pid)[0])
    assert not select.select([server], [], [], 0)[0]
    process.kill()
    assert select.select([server], [], [], 60)[0]


def test_chat_takes_its_turns(tiny):
    messages = stridewise.chat(["one", "two"], model=tiny, max_new_tokens=3)["messages"]
    assert [message["content"] for message in messages[::2]] == ["one", "two"]


def test_a_plugin_in_the_same_environment_is_found(tmp_path):
    package = Path(stridewise.__file__).parent
    site = tmp_path / "anywhere"
    shutil.copytree(package, site / "stridewise")
    if (package.parent / "stridewise.libs").exists():
        (site / "stridewise.libs").symlink_to(package.parent / "stridewise.libs")
    plugin = site / "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"
    plugin.parent.mkdir(parents=True)
    plugin.write_text("no library")
    words = [site / "stridewise/bin/stridewise", "bench", "backend=xla", "model_name=gpt3-52k"]
    assert (
        str(plugin)
        in subprocess.run(words, env={"HOME": str(tmp_path)}, capture_output=True, text=True).stderr
    )
