"""Writes this folder's files: python make.py LLAMA_CPP_FOLDER (with llama-quantize built in build/bin)."""

# ruff: noqa: E402
import json
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
LLAMA_CPP = Path(sys.argv[1])
sys.path[:0] = [str(LLAMA_CPP), str(LLAMA_CPP / "gguf-py")]

import gguf
import numpy
import torch
from conversion import get_model_class
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM


def convert(folder, target):
    """Runs llama.cpp's converter. These models have no tokenizer, so it is told to write none."""
    architecture = json.loads((folder / "config.json").read_text())["architectures"][0]
    get_model_class(architecture).set_vocab = lambda self: self.gguf_writer.add_tokenizer_model("none")
    sys.argv = [
        "convert",
        str(folder),
        "--outtype",
        "f32",
        "--outfile",
        str(target),
        "--model-name",
        target.stem,
    ]
    runpy.run_path(str(LLAMA_CPP / "convert_hf_to_gguf.py"), run_name="__main__")


def logprobs(model, tokens):
    """Of each token from the second on."""
    with torch.no_grad():
        rows = model(torch.tensor([tokens])).logits[0].log_softmax(-1)
    return [round(rows[i, token].item(), 5) for i, token in enumerate(tokens[1:])]


def save(model, folder, expected):
    model.save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def tiny_family(name, scratch):
    folder = shutil.copytree(HERE.parent / "tiny-models" / name, scratch / name)
    config = json.loads((folder / "config.json").read_text())
    if name == "gpt2":
        config["n_ctx"] = config["n_positions"]
    if name == "gemma2":  # GGUF has no place for another value
        config["query_pre_attn_scalar"] = config["head_dim"]
    if name.startswith(("gemma3", "gemma4")):  # their converter asks for the vocabulary's size
        vocabulary = {"model": {"vocab": {str(i): i for i in range(96)}}, "added_tokens": []}
        (folder / "tokenizer.json").write_text(json.dumps(vocabulary))
    (folder / "config.json").write_text(json.dumps(config))
    convert(folder, HERE / f"{name}.gguf")
    if name == "granite4":
        config["layer_types"] = ["full_attention"] * config["num_hidden_layers"]
        (folder / "config.json").write_text(json.dumps(config))
        convert(folder, HERE / "granitehybrid.gguf")
    if name == "gemma2":
        tokens = json.loads((folder / "expected.json").read_text())["tokens"]
        model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
        expected = {"tokens": tokens, "logprobs": logprobs(model, tokens)}
        (HERE / "gemma2.json").write_text(json.dumps(expected) + "\n")


def random_llama(**fields):
    torch.manual_seed(0)
    config = LlamaConfig(vocab_size=16, intermediate_size=32, num_hidden_layers=1, head_dim=16, **fields)
    return LlamaForCausalLM(config).eval()


def all_types(scratch):
    model = random_llama(
        hidden_size=256, num_attention_heads=2, num_key_value_heads=1, initializer_range=0.06
    )
    model.save_pretrained(scratch / "wide")
    convert(scratch / "wide", scratch / "wide.gguf")
    types = {
        "attn_q": "q4_k",
        "attn_k": "q5_k",
        "attn_v": "q4_1",
        "attn_output": "q4_0",
        "ffn_gate": "q5_1",
        "ffn_up": "bf16",
        "ffn_down": "q5_0",
    }
    options = [word for name, kind in types.items() for word in ("--tensor-type", f"{name}={kind}")]
    subprocess.run(
        [
            LLAMA_CPP / "build/bin/llama-quantize",
            *options,
            "--token-embedding-type",
            "q6_k",
            "--output-tensor-type",
            "q8_0",
            scratch / "wide.gguf",
            HERE / "quantized.gguf",
            "Q8_0",
            "1",
        ],
        check=True,
    )
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(HERE / "quantized.gguf").tensors}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 1)
    for name, weight in model.state_dict().items():
        tensor = stored[names.get_name(name, try_suffixes=(".weight",))]
        values = torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))
        if "q_proj" in name or "k_proj" in name:
            values = values.reshape(-1, 8, 2, 256).swapaxes(1, 2)
        weight.copy_(values.reshape(weight.shape))
    tokens = torch.randint(16, (40,)).tolist()
    save(model, HERE / "quantized", {"tokens": tokens, "logprobs": logprobs(model, tokens)})


def long_context():
    rope = {
        "rope_type": "llama3",
        "rope_theta": 500000.0,
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    }
    model = random_llama(
        hidden_size=16,
        num_attention_heads=1,
        max_position_embeddings=131072,
        rope_parameters=rope,
        initializer_range=0.5,
    )
    values = logprobs(model, [(i + i // 7 + i // 500) % 16 for i in range(9002)])
    save(model, HERE / "long", {"position_1": values[1], "position_9000": values[9000]})
    convert(HERE / "long", HERE / "long.gguf")


def random_blocks():
    """Three rows of 512 weights: random bytes with sane scales, and then gguf-py's floats for them."""
    draw = numpy.random.default_rng(0)
    scale_bytes = {"Q2_K": (80, 82), "Q3_K": (108,), "Q4_K": (0, 2), "Q6_K": (208,), "MXFP4": ()}
    scale_bytes |= {"Q5_K": (0, 2), "Q5_1": (0, 2)}
    (HERE / "blocks").mkdir(exist_ok=True)
    for name in "Q2_K Q3_K Q4_K Q6_K IQ4_NL IQ4_XS IQ3_S MXFP4 Q5_K Q5_0 Q5_1".split():
        kind = gguf.GGMLQuantizationType[name]
        values, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = draw.integers(0, 256, (3 * 512 // values, size), numpy.uint8)
        for at in scale_bytes.get(name, (0,)):
            blocks[:, at : at + 2] = draw.uniform(1e-3, 2e-3, (len(blocks), 1)).astype("f2").view("u1")
        if name == "MXFP4":
            blocks[:, 0] = 120 + blocks[:, 0] % 4
        floats = gguf.quants.dequantize(blocks, kind)
        (HERE / "blocks" / f"{name.lower()}.bin").write_bytes(blocks.tobytes() + floats.tobytes())


with tempfile.TemporaryDirectory() as temporary:
    for family in sorted((HERE.parent / "tiny-models").iterdir()):
        if family.name not in ("llama", "mistral", "phi3_short"):
            tiny_family(family.name, Path(temporary))
    all_types(Path(temporary))
    long_context()
    random_blocks()
