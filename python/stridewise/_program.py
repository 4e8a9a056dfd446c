"""Runs the bundled program, so that a plugin's abort cannot end the interpreter or clash with JAX's XLA."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from stridewise._errors import InputError, RunError
from stridewise._settings import Word, key_words, text_of

PROGRAM = str(Path(__file__).parent / "bin" / "stridewise")
SECRET_KEYS = ("api_key", "hf_access_token")
ERROR_LABEL = "error: "
LONGEST_ARGUMENT = 32 * os.sysconf("SC_PAGESIZE")  # Linux's limit, in bytes


class Run:
    """One command with `--json`, started at once."""

    def __init__(self, command: str, words: Sequence[Word], keys: Mapping[str, Any], text: str = "") -> None:
        # Other users can read a program's arguments, and not its variables.
        secrets = {f"M_{key.upper()}": text_of(keys[key]) for key in SECRET_KEYS if keys.get(key) is not None}
        plain = {key: value for key, value in keys.items() if key not in SECRET_KEYS}
        given = [os.fspath(word) for word in words]
        own_end = given.index("--") if "--" in given else len(given)
        arguments = [command, "--json", *given[:own_end], *key_words(plain), *given[own_end:]]
        for argument in arguments:
            if len(os.fsencode(argument)) >= LONGEST_ARGUMENT:
                raise InputError(
                    f"{argument[:30]}... is longer than the {LONGEST_ARGUMENT} bytes that a command takes; "
                    "give text_file or messages_file, or use Model"
                )
        self._error: list[str] = []
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (`finish` closes it)
        with tempfile.TemporaryFile() as given_input:
            given_input.write(text.encode())
            given_input.seek(0)
            # In a session of its own it gets each Ctrl-C once, from us. A second would cut clean-up short.
            self._process = subprocess.Popen(
                [PROGRAM, *arguments],
                stdin=given_input,
                stdout=self._output,
                stderr=subprocess.PIPE,
                env=os.environ | secrets,
                start_new_session=True,
                encoding="utf-8",
                errors="replace",
            )
        # The pipe closes however this interpreter ends, and the program then ends too.
        self._keeper = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _ || kill -TERM "$0"', str(self._process.pid)],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )

    def messages(self) -> Iterator[str]:
        """Shows progress and notes on `sys.stderr`, which a notebook can see, and yields each line."""
        for line in self._process.stderr or ():
            if line.startswith(ERROR_LABEL) or self._error:
                self._error.append(line)
            elif sys.stderr is not None:
                sys.stderr.write(line)
                sys.stderr.flush()
            yield line

    def send(self, number: signal.Signals) -> None:
        if self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    def wait(self) -> int:
        for _ in self.messages():
            pass
        return self._process.wait()

    def _dismiss_keeper(self) -> None:
        if self._keeper.returncode is None:
            self._keeper.communicate(b"\n")

    @contextlib.contextmanager
    def stopping_on_interrupt(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.send(signal.SIGINT)
            try:
                self.wait()
            finally:
                self.send(signal.SIGKILL)
                self._dismiss_keeper()
            raise

    def finish(self) -> Any:
        """Waits for the document. A failure is raised, with whatever document there is."""
        with self._output, self._process.stderr or contextlib.nullcontext():
            with self.stopping_on_interrupt():
                status = self.wait()
            self._dismiss_keeper()
            self._output.seek(0)
            printed = self._output.read()
        document = json.loads(printed) if printed and status >= 0 else None
        if status == 0:
            sys.stderr.writelines(self._error)
            return document
        message = document.get("error") if isinstance(document, dict) else None
        message = message or "".join(self._error).removeprefix(ERROR_LABEL).strip()
        ending = (
            f"was ended by {signal.Signals(-status).name}" if status < 0 else f"ended with status {status}"
        )
        error = (InputError if status == 2 else RunError)(message or f"stridewise {ending}")
        error.document = document
        raise error
