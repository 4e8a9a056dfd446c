import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stridewise

EXACT = {"dtype": "float32", "weight_dtype": "float32", "threads": 1}
PROMPTS = ["abc", "The sea is", "x"]


@pytest.fixture(scope="module")
def model(tiny):
    return stridewise.Model(tiny, **EXACT)


def log_softmax(logits):
    return logits - np.log(np.exp(logits.astype(np.float64)).sum())


def test_logits_are_those_of_transformers(model, tiny):
    expected = json.loads((tiny / "expected.json").read_text())
    tokens = np.array(expected["tokens"])
    wanted = expected["logprobs"][7:11]
    logits = model.logits(tokens[:8])
    assert (logits.dtype, logits.shape) == (np.float32, (model.vocabulary_size,))

    engine = model.open(per_device_batch_size=2, max_prefill_predict_length=8, max_target_length=16)
    engine.insert(engine.prefill(tokens[:8]), 1)
    found = [logits]
    for token in tokens[8:11]:
        engine.set_next_token(1, token)
        assert engine.generate()[0] == -1
        found.append(engine.logits(1))  # a copy, which later steps leave alone
    assert [log_softmax(row)[token] for row, token in zip(found, tokens[8:12], strict=True)] == pytest.approx(
        wanted, abs=1e-3
    )
    assert (engine.slots, engine.info()["backend"]) == (2, "cpu")


def test_one_prompt_or_many_streamed_or_whole_give_the_commands_text(model, tiny):
    expected = [stridewise.decode(model=tiny, prompt=prompt, max_new_tokens=9, **EXACT) for prompt in PROMPTS]
    pieces = list(model.generate(PROMPTS, max_tokens=9, stream=True))
    for index, reply in enumerate(model.generate(PROMPTS, max_tokens=9)):
        assert (reply.text, reply.tokens.tolist()) == (expected[index]["text"], expected[index]["tokens"])
        assert model.generate(model.encode(PROMPTS[index]), max_new_tokens=9).text == reply.text
        own = [piece for piece in pieces if piece.index == index]
        assert "".join(piece.text for piece in own) == reply.text
        assert [piece.finish_reason for piece in own] == [None] * (len(reply.tokens) - 1) + [
            reply.finish_reason
        ]
    assert len({piece.index for piece in pieces[: len(pieces) // 2]}) > 1  # they ran side by side
    assert model.generate([]) == []
    assert len(model.generate(["a"] * 600, max_tokens=1)) == 600


def test_a_chat_is_its_rendered_prompt(model):
    turns = [{"role": "system", "content": "s"}, {"role": "user", "content": "hi"}]
    replies = model.chat(["hi", turns], max_tokens=6)
    for reply, rendered in zip(replies, ["user:hi;bot:", "system:s;user:hi;bot:"], strict=True):
        assert reply.tokens.tolist() == model.generate(rendered, max_tokens=6).tokens.tolist()
    assert model.chat(turns, max_tokens=6).message == {"role": "assistant", "content": replies[1].text}
    assert "".join(map(str, model.chat(turns, max_tokens=6, stream=True))) == replies[1].text


def test_a_tool_call_is_a_message_that_the_chat_takes_back(tiny, tmp_path):
    template = tmp_path / "tools.jinja"
    template.write_text(
        "{% if tools %}<tool_call>{% endif %}{% for m in messages %}"
        "{{ m.tool_calls[0].function.name if m.tool_calls else m.content }};{% endfor %}"
    )
    model = stridewise.Model(tiny, chat_template_file=template, **EXACT)
    schema = {"type": "object", "properties": {"unit": {"const": "c"}}, "required": ["unit"]}
    tools = [{"type": "function", "function": {"name": "heat", "parameters": schema}}]
    turns = [{"role": "user", "content": "a"}]
    reply = model.chat(turns, tools=tools, tool_choice="required", parallel_tool_calls=False)
    [call] = reply.message["tool_calls"]
    assert (reply.finish_reason, call["function"]["name"]) == ("tool_calls", "heat")
    assert json.loads(call["function"]["arguments"]) == {"unit": "c"}
    turns += [reply.message, {"role": "tool", "tool_call_id": call["id"], "content": "9"}]
    assert model.chat(turns, max_tokens=6).text == model.generate("a;heat;9;", max_tokens=6).text


def test_options_and_the_models_keys_decide_the_draw(model, tiny):
    def text(**options):
        return model.generate("abc", max_tokens=12, ignore_eos=True, **options).text

    assert text() == text(temperature=0) != text(seed=1) == text(seed=1) != text(seed=2)
    assert text(logit_bias={np.int64(33): 100}) == "A" * 12
    limited = stridewise.Model(model=tiny, max_new_tokens=4, stop=text()[2], **EXACT)
    assert limited.generate("abc", ignore_eos=True).text == text().split(text()[2])[0]
    assert len(limited.generate("abc", stop=[], ignore_eos=True).tokens) == 4


def test_threads_share_steps_and_leave_the_interpreter_free(model):
    alone = [model.generate(prompt, max_tokens=20).text for prompt in PROMPTS]
    with ThreadPoolExecutor(3) as pool:
        assert (
            list(pool.map(lambda prompt: model.generate(prompt, max_tokens=20).text, PROMPTS * 5))
            == alone * 5
        )


def test_loading_releases_the_interpreters_lock(tmp_path, tiny):
    # The config is a pipe that only another Python thread can fill.
    config = tmp_path / "pipe.yml"
    os.mkfifo(config)
    threading.Timer(0.1, config.write_text, [f"model: {tiny}\n"]).start()
    signal.alarm(60)
    assert stridewise.Model(config).vocabulary_size == 96
    signal.alarm(0)


def test_a_dropped_stream_frees_its_slot(tiny):
    model = stridewise.Model(
        tiny, per_device_batch_size=1, max_target_length=100_000, speculation="off", **EXACT
    )
    stream = model.generate("abc", max_tokens=99_000, ignore_eos=True, stream=True)
    next(stream)
    stream.close()
    signal.alarm(60)
    assert len(model.generate("abc", max_tokens=2, ignore_eos=True).tokens) == 2
    signal.alarm(0)


INTERRUPTED = """
import sys, stridewise
model = stridewise.Model(sys.argv[1], per_device_batch_size=1, max_target_length=100_000, threads=1)
try:
    print("ready", flush=True)
    model.generate(["abc"] * 50, max_tokens=99_000, ignore_eos=True)
except KeyboardInterrupt:
    print(len(model.generate("abc", max_tokens=2, ignore_eos=True).tokens))
"""


def test_ctrl_c_ends_a_call_and_not_the_model(python, tiny):
    process = python(INTERRUPTED, tiny)
    assert process.stdout.readline() == "ready\n"
    threading.Timer(0.3, process.send_signal, [signal.SIGINT]).start()
    assert process.communicate(timeout=60)[0] == "2\n"


LEFT_RUNNING = """
import sys, threading, time, stridewise
model = stridewise.Model(sys.argv[1], max_target_length=100_000, threads=1)
threading.Thread(target=lambda: model.generate("a", max_tokens=99_000, ignore_eos=True), daemon=True).start()
time.sleep(0.2)
"""


def test_the_interpreter_ends_while_a_thread_generates(python, tiny):
    assert python(LEFT_RUNNING, tiny).wait(timeout=60) == 0


def test_an_engine_outlives_its_model(tiny):
    engine = stridewise.Model(tiny, threads=1).open(per_device_batch_size=1)
    prefix = engine.prefill([1, 2, 3])
    del engine
    assert prefix.first_token == prefix.logits.argmax()


def test_bad_input_names_its_cause(model, tiny):
    for cause, call in {
        "quantize_kvcache": lambda: stridewise.Model(tiny, quantize_kvcach=True),
        "temperature": lambda: model.generate("a", temperature=-1, stream=True),
        "maximum context length": lambda: model.generate("a", max_tokens=10**6),
        "token ids": lambda: model.generate([1, 96]),
        "96 is no token": lambda: model.decode([96]),
        "97 is no token": lambda: model.decode(np.int64(97)),
        "prompt": lambda: model.generate(np.zeros(0, np.int32)),
        "other weights": lambda: model.open(quantization="int4"),
        "slot": lambda: model.open(per_device_batch_size=1).logits(3),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()
    with pytest.raises(TypeError, match="unknown option temprature"):
        model.chat("a", temprature=1)
    with pytest.raises(stridewise.OutOfMemory):
        model.open(per_device_batch_size=10**9)
