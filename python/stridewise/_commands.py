"""The commands. Words are files and options, as on the command line, and each keyword is a key.

A list is a comma-separated value, and None leaves a key as it is. Bad input raises a `ValueError`.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from stridewise._documents import Document, with_its_page
from stridewise._errors import InputError
from stridewise._program import Run
from stridewise._settings import Setting, Word

Axes = Mapping[str, Setting] | Mapping[tuple[str, ...], Setting]


def run(command: str, words: tuple[Word, ...], keys: Mapping[str, Any], text: str = "") -> Any:
    document = Run(command, words, keys, text).finish()
    return Document(document) if isinstance(document, dict) else document


def document_of(command: str, words: tuple[Word, ...], keys: Mapping[str, Any]) -> Document:
    return with_its_page(run(command, words, keys))


def version() -> str:
    """The release and its commit."""
    return str(run("--version", (), {})["version"])


def plan(*words: Word, **keys: Setting) -> Document:
    """Predicts which accelerators serve a model within latency targets, and at what cost."""
    return document_of("plan", words, keys)


def estimate(*words: Word, **keys: Setting) -> Document:
    """A model's sizes and whether it fits; with `target`, what that accelerator's compiler makes of it."""
    return document_of("estimate", words, keys)


def decode(*words: Word, **keys: Setting) -> Document:
    """Continues `prompt`. For more than one, `Model` loads the weights once."""
    return document_of("decode", words, keys)


def tokenize(*words: Word, **keys: Setting) -> Document:
    """The token ids of `prompt`."""
    return document_of("tokenize", words, keys)


def score(*words: Word, **keys: Setting) -> Document:
    """The log-probabilities and perplexity of `text_file`."""
    return document_of("score", words, keys)


def bench(*words: Word, **keys: Setting) -> Document:
    """Times prefill, insert and generate."""
    return document_of("bench", words, keys)


def sweep(*words: Word, sweep: Axes | None = None, **keys: Setting) -> list[dict[str, Any]]:
    """Measures every point of the axes, as in `sweep={"threads": [1, 2], "ar_cache_axis_order": "all"}`."""
    return list(run("sweep", words, {**keys, "sweep": sweep}))


def tune(*words: Word, sweep: Axes | None = None, **keys: Setting) -> Document:
    """Finds the fastest settings within `budget` seconds. `sweep` adds choices."""
    return document_of("tune", words, {**keys, "sweep": sweep})


def chat(turns: str | Iterable[str], *words: Word, **keys: Setting) -> Document:
    """One conversation, with these as the user's turns, of one line each. `Model.chat` takes any messages."""
    lines = [turns] if isinstance(turns, str) else list(turns)
    if any("\n" in line for line in lines):
        raise InputError("a turn of the chat command is one line; use Model.chat for more")
    return Document(run("chat", words, keys, "\n".join(lines)))


def load(*words: Word, **keys: Setting) -> Document:
    """Puts the server at `url`, or the one that `server` starts, under a workload."""
    return document_of("load", words, keys)


def flags(*words: Word, **keys: Setting) -> Document:
    """The compiler options for `target`. `apply_flags` also sets them."""
    return document_of("flags", words, keys)


def fusion(*words: Word, **keys: Setting) -> Document:
    """Checks that a dump's attention runs in fused kernels. If not, the `RunError` has the document."""
    return document_of("fusion", words, keys)


def compare(*words: Word, **keys: Setting) -> Document:
    """Judges whether the second run is slower than the first."""
    return document_of("compare", words, keys)


def report(*words: Word, **keys: Setting) -> Document:
    """Writes the page about a run. A notebook shows the result as that page."""
    return document_of("report", words, keys)


def job(*words: Word, **keys: Setting) -> Document:
    """A sweep on other machines, as in `job("run", "job.yml", "--dry-run")`."""
    return document_of("job", words, keys)


def machine(*words: Word, **keys: Setting) -> Document:
    """Measures this machine's memory bandwidth and arithmetic peak."""
    return document_of("machine", words, keys)


def history(*words: Word, **keys: Setting) -> Any:
    """The recorded runs. `history("export")` gives a list of rows, and the others a `Document`."""
    return run("history", words, keys)
