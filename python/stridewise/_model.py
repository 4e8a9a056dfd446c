"""A model in this process, on the engine that `serve` batches with."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypeAlias, TypedDict, overload

from stridewise._settings import Setting, Word, key_words, plain

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from typing_extensions import Unpack

    from stridewise import _native

Tokens: TypeAlias = "Sequence[int] | NDArray[np.integer[Any]]"
Prompt: TypeAlias = "str | Tokens"
Messages: TypeAlias = str | Sequence[Mapping[str, Any]]


class Options(TypedDict, total=False):
    """Fields of a request to `serve`. What they leave open follows the model's keys, which are greedy."""

    max_tokens: int
    max_new_tokens: int  # the same, by the commands' name
    min_tokens: int
    temperature: float
    top_p: float
    top_k: int
    min_p: float
    seed: int
    presence_penalty: float
    frequency_penalty: float
    repetition_penalty: float
    logit_bias: Mapping[int, float]
    stop: str | Sequence[str]
    stop_token_ids: Sequence[int]
    ignore_eos: bool
    skip_special_tokens: bool
    response_format: Mapping[str, Any]


class GenerateOptions(Options, total=False):
    echo: bool
    logprobs: int
    add_special_tokens: bool


class ChatOptions(Options, total=False):
    logprobs: bool
    top_logprobs: int
    tools: Sequence[Mapping[str, Any]]
    tool_choice: str | Mapping[str, Any]
    parallel_tool_calls: bool
    chat_template_kwargs: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Reply:
    """The answer to one prompt or, in a stream, what one token adds to it."""

    text: str
    tokens: NDArray[np.int32]
    finish_reason: str | None
    """`stop`, `length` or `tool_calls`. In a stream only the last piece has one."""
    index: int
    """Which of the call's prompts it answers."""
    message: dict[str, Any] | None
    """Of a chat: OpenAI's message, with any `tool_calls` and `reasoning_content`, to append to the turns."""
    logprobs: dict[str, Any] | None
    usage: dict[str, Any] | None

    def __str__(self) -> str:
        return self.text


def reply_of(piece: _native.AnswerPiece) -> Reply:
    document = json.loads(piece.document)
    choice = document["choices"][0]
    message = choice.get("message", choice.get("delta"))
    text = choice["text"] if message is None else message["content"] or ""
    finish = choice["finish_reason"]
    return Reply(
        text, piece.tokens(), finish, piece.request, message, choice["logprobs"], document.get("usage")
    )


class Model:
    """Weights, a tokenizer and a batching engine. It takes the keys of `serve`, or a config file.

    Calls release the interpreter's lock, and those of several threads share their steps.
    """

    def __init__(self, model: Word | None = None, /, **keys: Setting) -> None:
        from stridewise import _native  # the commands need none of its libraries

        is_config = model is not None and os.fspath(model).lower().endswith((".yml", ".yaml"))
        first = [] if model is None else [("" if is_config else "model=") + os.fspath(model)]
        self._model = _native.Model([*first, *key_words(keys)])

    @overload
    def generate(
        self, prompts: Prompt | Sequence[Prompt], *, stream: Literal[True], **options: Unpack[GenerateOptions]
    ) -> Iterator[Reply]: ...
    @overload
    def generate(  # type: ignore[overload-overlap]
        self, prompts: Prompt, *, stream: Literal[False] = False, **options: Unpack[GenerateOptions]
    ) -> Reply: ...
    @overload
    def generate(
        self, prompts: Sequence[Prompt], *, stream: Literal[False] = False, **options: Unpack[GenerateOptions]
    ) -> list[Reply]: ...
    def generate(self, prompts: Any, *, stream: bool = False, **options: Any) -> Any:
        """Continues a text or token ids, or each of a list of them."""
        holds_ids = "int" in str(getattr(prompts, "dtype", ""))  # which shows even in an empty array
        prompts = plain(prompts)
        is_one = not isinstance(prompts, list) or (isinstance(prompts[0], int) if prompts else holds_ids)
        fields = [{"prompt": prompt} for prompt in ([prompts] if is_one else prompts)]
        return self._answer(fields, options, is_one=is_one, is_chat=False, stream=stream)

    @overload
    def chat(
        self,
        messages: Messages | Sequence[Messages],
        *,
        stream: Literal[True],
        **options: Unpack[ChatOptions],
    ) -> Iterator[Reply]: ...
    @overload
    def chat(  # type: ignore[overload-overlap]
        self, messages: Messages, *, stream: Literal[False] = False, **options: Unpack[ChatOptions]
    ) -> Reply: ...
    @overload
    def chat(
        self, messages: Sequence[Messages], *, stream: Literal[False] = False, **options: Unpack[ChatOptions]
    ) -> list[Reply]: ...
    def chat(self, messages: Any, *, stream: bool = False, **options: Any) -> Any:
        """Answers a user's text or OpenAI's messages, or each of a list of such conversations."""
        messages = plain([messages] if isinstance(messages, Mapping) else messages)
        is_one = not isinstance(messages, list) or (len(messages) > 0 and isinstance(messages[0], dict))
        fields = [
            {"messages": [{"role": "user", "content": turns}] if isinstance(turns, str) else turns}
            for turns in ([messages] if is_one else messages)
        ]
        return self._answer(fields, options, is_one=is_one, is_chat=True, stream=stream)

    def _answer(
        self,
        fields: list[dict[str, Any]],
        options: dict[str, Any],
        *,
        is_one: bool,
        is_chat: bool,
        stream: bool,
    ) -> Reply | list[Reply] | Iterator[Reply]:
        known = ChatOptions.__optional_keys__ if is_chat else GenerateOptions.__optional_keys__
        if unknown := sorted(set(options) - known):
            raise TypeError(f"unknown option {unknown[0]}; the options are {', '.join(sorted(known))}")
        if "max_new_tokens" in options:
            if "max_tokens" in options:
                raise TypeError("max_tokens and max_new_tokens are one option; leave one out")
            options["max_tokens"] = options.pop("max_new_tokens")
        requests = [
            json.dumps({**own, **plain(options), "stream": stream}, allow_nan=False) for own in fields
        ]
        replies = self._replies(self._model.start(requests, is_chat), len(requests))
        if stream:
            return replies
        whole = sorted(replies, key=lambda reply: reply.index)
        return whole[0] if is_one else whole

    def _replies(self, call: _native.Call, unfinished: int) -> Iterator[Reply]:
        try:
            while unfinished > 0:  # each turn is one step, so Ctrl-C is seen at once
                for piece in self._model.advance(call):
                    unfinished -= piece.is_last
                    yield reply_of(piece)
        finally:
            del call  # that cancels it, and a traceback would keep it

    def logits(self, prompt: Prompt) -> NDArray[np.float32]:
        """Of the token that follows the prompt: one for each of the vocabulary."""
        tokens = self.encode(prompt) if isinstance(prompt, str) else prompt
        length = max(len(tokens), 1)
        engine = self.open(
            per_device_batch_size=1, max_prefill_predict_length=length, max_target_length=length + 1
        )
        return engine.prefill(tokens).logits

    def open(self, **changes: Setting) -> _native.Engine:
        """Slots over the same weights, with the calls of the C++ library: prefill, insert, generate."""
        return self._model.open(key_words(changes))

    @property
    def vocabulary_size(self) -> int:
        return self._model.vocabulary_size()

    def encode(self, text: str) -> NDArray[np.int32]:
        """With a start token if the tokenizer's files ask for one."""
        return self._model.encode(text)

    def decode(self, tokens: Tokens | SupportsIndex) -> str:
        """The text that generated tokens, or one, add to their prompt."""
        ids = plain(tokens)
        return self._model.decode(ids if isinstance(ids, list) else [ids])

    def is_end(self, token: int) -> bool:
        return self._model.is_end(token)
