"""Text to a model's tokens, and back."""

import ctypes
import json
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._errors import ArgumentError, OutOfMemoryError
from ._handles import free_with
from ._library import checked
from ._model_library import ChatStruct, TokensStruct, model_library

Message = Mapping[str, Any]

_ENCODE_BEGIN, _ENCODE_CONTROL = 1, 2


def c_string(text: str | bytes, name: str) -> bytes:
    data = text.encode() if isinstance(text, str) else text
    if b"\0" in data:
        raise ArgumentError(f"{name} has a zero byte in it")
    return data


def c_path(path: str | os.PathLike[str]) -> bytes:
    return c_string(os.fsencode(path), "the path")


def c_token(token: int) -> int:
    """ctypes would wrap one that is too large."""
    if not 0 <= operator.index(token) < 2**31:
        raise ArgumentError(f"{token} is not a token")
    return int(token)


def _chat(
    messages: Sequence[Message], tools: Sequence[Message] | None, variables: Mapping[str, Any]
) -> ChatStruct:
    return ChatStruct(
        size=ctypes.sizeof(ChatStruct),
        messages=json.dumps(messages).encode(),
        tools=None if tools is None else json.dumps(tools).encode(),
        variables=json.dumps(variables).encode(),
    )


class Tokenizer:
    """From a Hugging Face folder, a tokenizer.json or a GGUF file. Threads may share it."""

    def __init__(self, path: str | os.PathLike[str], *, chat_template: str | None = None) -> None:
        self._library = library = model_library()
        template = None if chat_template is None else c_string(chat_template, "the template")
        self._pointer = checked(library.assay_tokenizer_open_with_template, c_path(path), template)
        free_with(self, library.assay_tokenizer_close, self._pointer)
        info = library.assay_tokenizer_describe(self._pointer).contents
        self.token_count: int = info.token_count
        self.begin_token: int | None = info.begin_token if info.begin_token >= 0 else None
        self.can_chat: bool = info.chat_format is not None

    def _tokens_from(self, function: Any, *arguments: Any) -> list[int]:
        tokens = TokensStruct()
        try:
            checked(function, self._pointer, *arguments, tokens)
            return list(tokens.ids[: tokens.count])
        finally:
            self._library.assay_tokens_free(tokens)

    def encode(self, text: str, *, begin: bool = True, control: bool = False) -> list[int]:
        """`begin` puts the model's BOS first, if it takes one. `control` is for trusted text."""
        data, flags = text.encode(), _ENCODE_BEGIN * bool(begin) | _ENCODE_CONTROL * bool(control)
        return self._tokens_from(self._library.assay_tokenizer_encode, data, len(data), flags)

    def encode_chat(
        self, messages: Sequence[Message], tools: Sequence[Message] | None = None, **variables: Any
    ) -> list[int]:
        """The prompt for the assistant's next answer. No message can spell a control token."""
        chat = _chat(messages, tools, variables)
        return self._tokens_from(self._library.assay_tokenizer_encode_messages, chat)

    def render_chat(
        self, messages: Sequence[Message], tools: Sequence[Message] | None = None, **variables: Any
    ) -> str:
        """The same as text, to look at."""
        size, chat = ctypes.c_size_t(), _chat(messages, tools, variables)
        text = checked(self._library.assay_tokenizer_render_messages, self._pointer, chat, size)
        try:
            return ctypes.string_at(text, size.value).decode()
        finally:
            self._library.free(ctypes.c_void_p(text))

    def decode(self, tokens: Iterable[int]) -> str:
        """Control tokens have no text."""
        library, size, text = self._library, ctypes.c_size_t(), bytearray()
        decoder = library.assay_decoder_new(self._pointer, False)
        if not decoder:
            raise OutOfMemoryError("out of host memory")
        try:
            for token in tokens:
                piece = library.assay_decoder_add(decoder, c_token(token), size)
                text += ctypes.string_at(piece, size.value)
            text += ctypes.string_at(library.assay_decoder_finish(decoder, size), size.value)
        finally:
            library.assay_decoder_free(decoder)
        return text.decode()

    def is_end(self, token: int) -> bool:
        return bool(self._library.assay_tokenizer_is_end(self._pointer, c_token(token)))
