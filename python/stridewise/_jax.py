"""For JAX programs: a test that attention is fused, and compiler flags for a target."""

import contextlib
import importlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stridewise._commands import flags, fusion
from stridewise._documents import Document
from stridewise._errors import RunError
from stridewise._settings import Setting

FLAG_VARIABLES = ("XLA_FLAGS", "LIBTPU_INIT_ARGS")
REMEDIES = {
    "no_attention": "No attention was found. Return a value that depends on it, or XLA removes it.",
    "no_backward": "No fused backward call was found. Pass the function's jax.grad, or leave backward out.",
}


def apply_flags(target: str, **keys: Setting) -> dict[str, str]:
    """Sets the compiler flags for a target such as `v6e-256`, and returns them. Flags already set are kept.

    XLA reads them once, so this raises `RunError` if JAX has started its devices.
    """
    bridge = sys.modules.get("jax._src.xla_bridge")
    if bridge is not None and bridge.backends_are_initialized():
        raise RunError(
            "it is too late for compiler flags: JAX has started. Call apply_flags before the first array, "
            "jax.devices() or jax.distributed.initialize(); in a notebook, restart the kernel"
        )
    document = flags(target=target, **keys)
    variables = {name: document[name] for name in FLAG_VARIABLES}
    os.environ.update({name: text for name, text in variables.items() if text})
    return variables


@contextlib.contextmanager
def cudnn_of_absent_gpu(capability: int) -> Iterator[None]:
    """Answers the two questions that JAX asks of a GPU before it traces a call to cuDNN."""
    cudnn: Any = importlib.import_module("jax._src.cudnn.fused_attention_stablehlo")
    importlib.import_module("jax").clear_caches()  # an earlier trace had another GPU's answers
    real = cudnn.check_cudnn_version, cudnn.check_compute_capability
    cudnn.check_cudnn_version = lambda: 91000
    cudnn.check_compute_capability = lambda least: float(least) <= capability
    try:
        yield
    finally:
        cudnn.check_cudnn_version, cudnn.check_compute_capability = real


def lowered_for(target: str, jitted: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    facts = flags("--no-plugin", target=target, flag_defaults="none")
    capability = facts["major_compute_capability"]
    with cudnn_of_absent_gpu(capability) if capability else contextlib.nullcontext():
        lowered = jitted.trace(*args, **kwargs).lower(lowering_platforms=(facts["platform"],))
    return str(lowered.as_text(debug_info=True))


def failure_text(error: RunError, name: str) -> str:
    verdict = error.document["verdict"]
    lines = [f"the verdict on the attention of {name} is {verdict}"]
    if verdict in REMEDIES:
        lines.append(REMEDIES[verdict])
    for site in error.document["sites"]:
        if site["kind"] == "unfused":
            place = f"{site['source_file']}:{site['source_line']}" if site["source_file"] else site["scope"]
            lines.append(f"{place}: unfused attention, {site['shape']}. {site['advice']}")
    return "\n".join(lines)


def assert_fused(
    jitted: Any, /, *args: Any, target: str | None = None, backward: bool = False, **kwargs: Any
) -> Document:
    """Fails, with each unfused site's line, unless all attention of `jitted(*args, **kwargs)` is fused.

    Nothing is run. It is compiled for JAX's own devices or, with `target="h100"`, for a GPU that need not be
    there. `backward` also demands a fused backward call.
    """
    __tracebackhide__ = True  # for pytest
    if not isinstance(target, str | None):
        raise TypeError("target names an accelerator; pass the function's own target by position")
    if not hasattr(jitted, "lower"):
        jitted = importlib.import_module("jax").jit(jitted)
    with tempfile.TemporaryDirectory() as folder:
        if target is None:
            file, text = Path(folder, "program.txt"), jitted.lower(*args, **kwargs).compile().as_text()
        else:
            file, text = Path(folder, "program.mlir"), lowered_for(target, jitted, args, kwargs)
        file.write_text(text, encoding="utf-8")
        try:
            return fusion(file, *(["--require", "backward"] if backward else []), target=target)
        except RunError as error:
            if (error.document or {}).get("verdict") in (None, "not_compiled", "incomplete"):
                raise
            failure = failure_text(error, getattr(jitted, "__name__", "the function"))
    raise AssertionError(failure)
