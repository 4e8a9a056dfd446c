"""Writes this folder's models: python make.py LLAMA_CPP_FOLDER. It needs torch, transformers and autoawq.

Each is a one-layer Qwen2 with random codes and scales. Other programs decode them: AutoAWQ its own format,
and llama.cpp's converter the rest. expected.json has transformers' log-probabilities for those weights.
"""

# ruff: noqa: E402
import importlib.util
import json
import runpy
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
LLAMA_CPP = Path(sys.argv[1])
sys.path[:0] = [str(LLAMA_CPP), str(LLAMA_CPP / "gguf-py")]

import gguf
import torch
from conversion import get_model_class
from safetensors.torch import save_file
from transformers import Qwen2Config, Qwen2ForCausalLM

TOKENS = [(5 * i * i + i) % 16 for i in range(14)]


def words(*shape):
    return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32)


def scales(size, *shape):
    return (size * (1 + torch.rand(shape))).half()


def fp8(name, shape_of):
    return lambda rows, columns: {
        "weight": (100 * torch.randn(rows, columns)).clamp(-448, 448).to(torch.float8_e4m3fn),
        name: scales(4e-4, *shape_of(rows, columns)).float(),
    }


def awq(rows, columns):
    groups = columns // 128
    return {
        "qweight": words(columns, rows // 8),
        "qzeros": words(groups, rows // 8),
        "scales": scales(0.006, groups, rows),
    }


def gptq(order):
    return lambda rows, columns: {
        "qweight": words(columns // 8, rows),
        "qzeros": words(columns // 32, rows // 8) & 0x11111111 | 0x66666666,
        "scales": scales(0.008, columns // 32, rows),
        "g_idx": (order(columns) // 32).int(),
    }


def packed(rows, columns):
    return {
        "weight_packed": words(rows, columns // 8),
        "weight_scale": scales(0.006, rows, columns // 64),
        "weight_zero_point": words(rows // 8, columns // 64),
        "weight_shape": torch.tensor([rows, columns]),
    }


def compressed(form, **weights):
    return {
        "quant_method": "compressed-tensors",
        "format": form,
        "config_groups": {"group_0": {"weights": weights}},
    }


def decoded(folder, tensors):
    if folder.name == "awq":
        package = Path(importlib.util.find_spec("awq").origin).parent
        decode = runpy.run_path(str(package / "utils/packing_utils.py"))["dequantize_gemm"]
        stems = [name[: -len("qweight")] for name in tensors if name.endswith("qweight")]
        return {
            s + "weight": decode(
                tensors[s + "qweight"], tensors[s + "qzeros"], tensors[s + "scales"].float(), 4, 128
            ).T
            for s in stems
        }
    model = get_model_class("Qwen2ForCausalLM")(
        folder, gguf.LlamaFileType.ALL_F32, folder / "unused", eager=True
    )
    model.dequant_model()
    return {name: read() for name, read in model.model_tensors.items() if name.endswith("proj.weight")}


def write(name, quantization, quantize):
    torch.manual_seed(0)
    sizes = {"vocab_size": 16, "hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 1}
    config = Qwen2Config(**sizes, num_attention_heads=4, num_key_value_heads=1, initializer_range=0.1)
    model = Qwen2ForCausalLM(config).eval()
    tensors = {}
    for key, value in model.state_dict().items():
        parts = quantize(*value.shape) if key.endswith("proj.weight") else {key.split(".")[-1]: value.clone()}
        tensors |= {f"{key.rsplit('.', 1)[0]}.{part}": tensor for part, tensor in parts.items()}
    folder = HERE / name
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    stated = config.to_diff_dict() | {
        "architectures": ["Qwen2ForCausalLM"],
        "quantization_config": quantization,
    }
    (folder / "config.json").write_text(json.dumps(stated) + "\n")

    weights = decoded(folder, tensors)
    assert len(weights) == 7
    model.load_state_dict({key: value.float() for key, value in weights.items()}, strict=False)
    with torch.no_grad():
        rows = model(torch.tensor([TOKENS])).logits[0].log_softmax(-1)
    logprobs = [round(rows[i, token].item(), 5) for i, token in enumerate(TOKENS[1:])]
    (folder / "expected.json").write_text(json.dumps({"tokens": TOKENS, "logprobs": logprobs}) + "\n")


write("fp8_tensor", {"quant_method": "fp8"}, fp8("weight_scale_inv", lambda rows, columns: (1,)))
write(
    "fp8_channel",
    compressed("float-quantized", type="float", num_bits=8, strategy="channel"),
    fp8("weight_scale", lambda rows, columns: (rows, 1)),
)
write(
    "fp8_block",
    {"quant_method": "fp8", "weight_block_size": [48, 64]},
    fp8("weight_scale_inv", lambda rows, columns: (-(-rows // 48), columns // 64)),
)
write("awq", {"quant_method": "awq", "bits": 4, "group_size": 128, "version": "gemm"}, awq)
write("gptq", {"quant_method": "gptq", "bits": 4, "group_size": 32}, gptq(torch.arange))
write(
    "gptq_reordered",
    {"quant_method": "gptq", "bits": 4, "group_size": 32, "desc_act": True},
    gptq(torch.randperm),
)
write(
    "packed",
    compressed("pack-quantized", type="int", num_bits=4, strategy="group", group_size=64, symmetric=False),
    packed,
)
