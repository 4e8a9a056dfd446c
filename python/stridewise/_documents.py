"""What the commands return, and rows as a pandas frame."""

import html
import importlib
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from stridewise._errors import InputError
from stridewise._program import Run
from stridewise._settings import Word


class Document(dict[str, Any]):
    """A command's `--json` document. If it names a report, a notebook shows that page."""

    _page = ""

    def _repr_html_(self) -> str | None:
        if not self._page:
            return None
        page = html.escape(self._page)
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 720px; border: 0"></iframe>'


def with_its_page(fields: Mapping[str, Any]) -> Document:
    """The page is read now, since the next run may write the same file."""
    document = Document(fields)
    if fields.get("report_file"):
        document._page = Path(fields["report_file"]).read_text(encoding="utf-8")
    return document


def stored_rows(path: Word) -> Any:
    if not os.path.exists(path):
        rows = Run("history", ["export"], {"run": path}).finish()
        if not rows:
            raise InputError(f"{os.fspath(path)} is no file, folder or recorded run")
        return rows
    with tempfile.TemporaryDirectory() as folder:
        scratch = {"history_file": Path(folder) / "history.sqlite"}
        Run("history", ["import", os.path.abspath(path)], scratch).finish()
        return Run("history", ["export"], scratch).finish()


def frame(rows: Iterable[Mapping[str, Any]] | Mapping[str, Any] | Word) -> Any:
    """A `pandas.DataFrame` with a column for each dimension and metric.

    It takes a sweep's rows, a run's name, folder or file, a plan (for its options), or any other document.
    """
    pandas = importlib.import_module("pandas")
    if isinstance(rows, str | os.PathLike):
        return frame(stored_rows(rows))
    if isinstance(rows, Mapping):
        return pandas.json_normalize(rows.get("options") or rows.get("trials") or [dict(rows)])
    table = pandas.DataFrame(
        {**row["dimensions"], **row["metrics"]} if "metrics" in row else row for row in rows
    )
    for name, column in table.items():  # rows hold their settings as text
        if column.dropna().astype(str).str.fullmatch(r"-?(0|[1-9]\d{0,9})(\.\d+)?").all():
            table[name] = pandas.to_numeric(column)
    return table
