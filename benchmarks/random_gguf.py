#!/usr/bin/env python3
"""Writes a GGUF file of random weights with a real model's widths, for timing every engine on one file.

It has few layers, and the same share of the vocabulary, so that the parts keep their proportions. The weight
types are those of the model's usual file: Q4_K_M for Llama and Qwen, and MXFP4 with Q8_0 for gpt-oss.
Needs the `gguf` package.
"""

import argparse
import importlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

gguf: Any = importlib.import_module("gguf")
np: Any = importlib.import_module("numpy")

Tensor = tuple[str, tuple[int, ...], str]  # its name, its shape with the columns last, and its type


@dataclass(frozen=True)
class Model:
    architecture: str
    layers: int
    vocabulary: int
    width: int
    head_type: str  # of the output matrix
    tied: bool
    fields: dict[str, int | float | str | list[int]]
    layer_tensors: Callable[[int], Iterator[Tensor]]


def wider_on_odd(layer: int) -> str:
    return "Q6_K" if layer % 2 else "Q4_K"


def llama_layer(layer: int) -> Iterator[Tensor]:
    yield from [(f"{name}_norm.weight", (2048,), "F32") for name in ("attn", "ffn")]
    yield from [(f"attn_{name}.weight", (2048, 2048), "Q4_K") for name in ("q", "output")]
    yield "attn_k.weight", (512, 2048), "Q4_K"
    yield "attn_v.weight", (512, 2048), wider_on_odd(layer)
    yield from [(f"ffn_{name}.weight", (8192, 2048), "Q4_K") for name in ("gate", "up")]
    yield "ffn_down.weight", (2048, 8192), wider_on_odd(layer)


def qwen35_layer(layer: int) -> Iterator[Tensor]:
    yield from [(f"{name}_norm.weight", (2560,), "F32") for name in ("attn", "post_attention")]
    yield from [(f"ffn_{name}.weight", (9216, 2560), "Q4_K") for name in ("gate", "up")]
    yield "ffn_down.weight", (2560, 9216), wider_on_odd(layer)
    if layer % 4 == 3:
        yield "attn_q.weight", (8192, 2560), "Q4_K"
        yield "attn_k.weight", (1024, 2560), "Q4_K"
        yield "attn_v.weight", (1024, 2560), wider_on_odd(layer)
        yield "attn_output.weight", (2560, 4096), "Q4_K"
        yield from [(f"attn_{name}_norm.weight", (256,), "F32") for name in "qk"]
        return
    yield "attn_qkv.weight", (8192, 2560), "Q5_K"
    yield "attn_gate.weight", (4096, 2560), "Q4_K"
    yield from [(f"ssm_{name}.weight", (32, 2560), "Q4_K") for name in ("alpha", "beta")]
    yield from [(name, (32,), "F32") for name in ("ssm_a", "ssm_dt.bias")]
    yield "ssm_conv1d.weight", (8192, 4), "F32"
    yield "ssm_norm.weight", (128,), "F32"
    yield "ssm_out.weight", (2560, 4096), "Q4_K"


def qwen3_moe_layer(layer: int) -> Iterator[Tensor]:
    yield from [(f"{name}_norm.weight", (2048,), "F32") for name in ("attn", "ffn")]
    yield from [(f"attn_{name}_norm.weight", (128,), "F32") for name in "qk"]
    yield "attn_q.weight", (4096, 2048), "Q4_K"
    yield "attn_k.weight", (512, 2048), "Q4_K"
    yield "attn_v.weight", (512, 2048), wider_on_odd(layer)
    yield "attn_output.weight", (2048, 4096), "Q4_K"
    yield "ffn_gate_inp.weight", (128, 2048), "F32"
    yield from [(f"ffn_{name}_exps.weight", (128, 768, 2048), "Q4_K") for name in ("gate", "up")]
    yield "ffn_down_exps.weight", (128, 2048, 768), wider_on_odd(layer)


def gpt_oss_layer(_layer: int) -> Iterator[Tensor]:
    yield from [(f"{name}_norm.weight", (2880,), "F32") for name in ("attn", "post_attention")]
    yield "attn_sinks.weight", (64,), "F32"
    matrices: list[Tensor] = [
        ("attn_q", (4096, 2880), "Q8_0"),
        ("attn_k", (512, 2880), "Q8_0"),
        ("attn_v", (512, 2880), "Q8_0"),
        ("attn_output", (2880, 4096), "Q8_0"),
        ("ffn_gate_inp", (32, 2880), "F32"),
        *((f"ffn_{name}_exps", (32, 2880, 2880), "MXFP4") for name in ("gate", "up", "down")),
    ]
    for name, shape, kind in matrices:
        yield f"{name}.weight", shape, kind
        yield f"{name}.bias", shape[:-1], "F32"


def attention(heads: int, kv_heads: int, head_dim: int) -> dict[str, int]:
    sizes = {"head_count": heads, "head_count_kv": kv_heads, "key_length": head_dim, "value_length": head_dim}
    return {f"attention.{name}": size for name, size in sizes.items()}


def experts(count: int, chosen: int, width: int) -> dict[str, int]:
    return {
        "expert_count": count,
        "expert_used_count": chosen,
        "expert_feed_forward_length": width,
        "feed_forward_length": width,
    }


QWEN35_FIELDS: dict[str, int | float | str | list[int]] = {
    **attention(16, 4, 256),
    "feed_forward_length": 9216,
    "full_attention_interval": 4,
    "rope.dimension_count": 64,
    "rope.dimension_sections": [11, 11, 10, 0],
    "ssm.conv_kernel": 4,
    "ssm.state_size": 128,
    "ssm.group_count": 16,
    "ssm.time_step_rank": 32,
    "ssm.inner_size": 4096,
}
GPT_OSS_FIELDS: dict[str, int | float | str | list[int]] = {
    **attention(64, 8, 64),
    **experts(32, 4, 2880),
    "attention.sliding_window": 128,
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": 32.0,
    "rope.scaling.original_context_length": 4096,
}
LLAMA_FIELDS: dict[str, int | float | str | list[int]] = {**attention(32, 8, 64), "feed_forward_length": 8192}
MODELS = {
    "llama-3.2-1b": Model("llama", 16, 128256, 2048, "Q6_K", True, LLAMA_FIELDS, llama_layer),
    "qwen3.5-4b": Model("qwen35", 32, 248320, 2560, "Q6_K", True, QWEN35_FIELDS, qwen35_layer),
    "qwen3-30b-a3b": Model(
        "qwen3moe",
        48,
        151936,
        2048,
        "Q6_K",
        False,
        {**attention(32, 4, 128), **experts(128, 8, 768)},
        qwen3_moe_layer,
    ),
    "gpt-oss-20b": Model("gpt-oss", 24, 201088, 2880, "Q8_0", False, GPT_OSS_FIELDS, gpt_oss_layer),
}


def random_floats(random: Any, name: str, shape: tuple[int, ...]) -> Any:
    noise = random.standard_normal(shape, dtype=np.float32)
    if name.endswith("ssm_a"):  # rates of decay
        return -np.exp(noise - 3)
    if name.endswith("norm.weight"):
        return 1 + noise / 10
    return noise / math.sqrt(shape[-1])


def random_blocks(random: Any, shape: tuple[int, ...], kind: str) -> Any:
    """Random bytes, with each block's scale set so that a product keeps the size of its input."""
    size, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    blocks = random.integers(0, 256, (math.prod(shape) // size, block_bytes), dtype=np.uint8)
    deviation = 1 / math.sqrt(shape[-1])
    if kind == "MXFP4":
        blocks[:, 0] = 128 + round(math.log2(deviation / 6))
    else:
        # Where the float16 scales lie, the deviation of random codes, and the scales' ratios.
        start, spread, ratios = {
            "Q8_0": (0, 74, [1]),
            "Q4_K": (0, 258, [1, 7.5]),
            "Q5_K": (0, 525, [1, 15.5]),
            "Q6_K": (208, 1365, [1]),
        }[kind]
        scales = (np.array(ratios) * deviation / spread).astype(np.float16).view(np.uint8)
        blocks[:, start : start + len(scales)] = scales
    return blocks.reshape(*shape[:-1], -1)


def copy_tokenizer(source: str, writer: Any) -> int:
    """Returns the size of its vocabulary."""
    fields = gguf.GGUFReader(source).fields
    for name, field in fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(name, field.contents(), *field.types[:2])
    return len(fields["tokenizer.ggml.tokens"].data)


def write(model: Model, layers: int, path: str, tokenizer: str | None) -> None:
    writer = gguf.GGUFWriter(path, model.architecture)
    if tokenizer:
        vocabulary = copy_tokenizer(tokenizer, writer)
    else:
        vocabulary = model.vocabulary * layers // model.layers // 256 * 256
        writer.add_tokenizer_model("no_vocab")
    fields = {
        "block_count": layers,
        "context_length": 131072,
        "embedding_length": model.width,
        "vocab_size": vocabulary,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1e6,
        **model.fields,
    }
    adders = {
        int: writer.add_uint32,
        float: writer.add_float32,
        str: writer.add_string,
        list: writer.add_array,
    }
    for key, value in fields.items():
        adders[type(value)](f"{model.architecture}.{key}", value)

    tensors: list[Tensor] = [("output_norm.weight", (model.width,), "F32")]
    for matrix in ["token_embd"] if model.tied else ["token_embd", "output"]:
        tensors.append((f"{matrix}.weight", (vocabulary, model.width), model.head_type))
    for layer in range(layers):
        tensors += [(f"blk.{layer}.{name}", shape, kind) for name, shape, kind in model.layer_tensors(layer)]
    random = np.random.default_rng(0)
    for name, shape, kind in tensors:
        if kind == "F32":
            writer.add_tensor(name, random_floats(random, name, shape))
        else:
            writer.add_tensor(
                name, random_blocks(random, shape, kind), raw_dtype=gguf.GGMLQuantizationType[kind]
            )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("path")
    parser.add_argument("--layers", type=int, default=4, choices=range(1, 25), metavar="N")
    parser.add_argument("--tokenizer", metavar="GGUF", help="take this file's tokenizer and vocabulary")
    options = parser.parse_args()
    write(MODELS[options.model], options.layers, options.path, options.tokenizer)


if __name__ == "__main__":
    main()
