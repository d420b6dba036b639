"""Language models: logits, text and chat."""

from __future__ import annotations

import ctypes
import functools
import os
import queue
import random
import sys
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import numpy as np
import numpy.typing as npt

from ._device import Device
from ._errors import ArgumentError
from ._handles import free_with
from ._library import TYPES, checked
from ._model_library import (
    GenerationStruct,
    ModelOptionsStruct,
    ReadingVisitor,
    SamplingStruct,
    SequenceOptionsStruct,
    TokenVisitor,
    model_library,
)
from ._spelling import TypeLike, type_name
from ._tokenizer import Message, Tokenizer, c_path, c_string, c_token

if TYPE_CHECKING:
    from typing_extensions import Unpack

Prompt = str | Sequence[int] | Sequence[Message]

_ACTIVATIONS = ("auto", "f8_e4m3", "float")
_CACHES = {"auto": 0, "f16": 1, "bf16": 2, "f32": 3}
_USUAL_TOP_K = 40  # as in the command, for a model that does not sample unless it is asked to


class SharedSettings(TypedDict, total=False):
    """Those of sampling default to the model's own."""

    max_tokens: int
    stop: str | Sequence[str]
    seed: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    tools: Sequence[Message]
    variables: Mapping[str, Any]  # for the chat template


class Settings(SharedSettings, total=False):
    speculate: bool


class ModelInfo(NamedTuple):
    architecture: str
    layers: int
    dim: int
    vocab: int
    context: int
    parameters: int
    weight_bytes: int
    types: str


class _Sequence:
    def __init__(self, model: int, options: SequenceOptionsStruct) -> None:
        self.pointer = checked(model_library().assay_sequence_new, model, options)
        free_with(self, model_library().assay_sequence_free, self.pointer)


def _is_chat(prompt: Prompt) -> bool:
    return not isinstance(prompt, str) and len(prompt) > 0 and isinstance(prompt[0], Mapping)


class Model:
    """A GGUF file or a Hugging Face folder, on a device. Threads may share it.

    A prompt is text to continue, its tokens, or a list of messages to answer. What a prompt shares
    with the text before it is not computed again.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        device: Device | str | None = None,
        *,
        quantize: TypeLike | None = None,
        context: int = 0,
        exact: bool = False,
        kv: str = "auto",
        activations: str = "auto",
        chat_template: str | None = None,
    ) -> None:
        if kv not in _CACHES:
            raise ArgumentError(f"kv must be auto, f16, bf16 or f32, not {kv!r}")
        if activations not in _ACTIVATIONS:
            raise ArgumentError(f"activations must be auto, f8_e4m3 or float, not {activations!r}")
        library = model_library()
        self.device = device if isinstance(device, Device) else Device(device)
        self._path, self._chat_template = Path(path).absolute(), chat_template
        options = ModelOptionsStruct(
            size=ctypes.sizeof(ModelOptionsStruct),
            quantize=0 if quantize is None else TYPES[type_name(quantize)],
            activations=_ACTIVATIONS.index(activations),
        )
        handle = self.device._handle
        self._pointer = checked(library.assay_model_open, handle.pointer, c_path(path), options)
        free_with(self, library.assay_model_close, self._pointer)
        info = library.assay_model_describe(self._pointer).contents
        values = (getattr(info, name) for name in ModelInfo._fields)
        self.info = ModelInfo._make(v.decode() if isinstance(v, bytes) else v for v in values)
        self.sampling: dict[str, Any] = {
            name: getattr(info.sampling, name) for name, *_ in SamplingStruct._fields_
        }
        self._options = SequenceOptionsStruct(
            ctypes.sizeof(SequenceOptionsStruct), context, exact_math=exact, cache=_CACHES[kv]
        )
        self._idle = [_Sequence(self._pointer, self._options)]

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self._path, chat_template=self._chat_template)

    @contextmanager
    def _sequence(self) -> Iterator[int]:
        """Calls that overlap each get their own, and one is kept for the next."""
        try:
            sequence = self._idle.pop()
        except IndexError:
            sequence = _Sequence(self._pointer, self._options)
        try:
            yield sequence.pointer
        finally:
            self._idle[:] = [sequence]

    def _encode(self, prompt: Any, settings: SharedSettings) -> ctypes.Array[ctypes.c_int32]:
        if _is_chat(prompt):
            variables = settings.get("variables", {})
            prompt = self.tokenizer.encode_chat(prompt, settings.get("tools"), **variables)
        elif "tools" in settings or "variables" in settings:
            raise ArgumentError("tools and variables need a prompt that is a list of messages")
        elif isinstance(prompt, str):
            prompt = self.tokenizer.encode(prompt)
        return (ctypes.c_int32 * len(prompt))(*map(c_token, prompt))

    def logits(self, prompt: Prompt) -> npt.NDArray[np.float32]:
        """Those that follow each token: [tokens, vocab]."""
        tokens, library = self._encode(prompt, {}), model_library()
        result = np.empty((len(tokens), self.info.vocab), np.float32)
        with self._sequence() as sequence:
            library.assay_sequence_rewind(sequence, 0)
            count, address = len(tokens), result.ctypes.data
            checked(library.assay_sequence_feed, sequence, tokens, count, address, count)
        return result

    def _sampling(self, settings: SharedSettings) -> dict[str, Any]:
        sampling = dict(self.sampling)
        if not sampling["temperature"]:
            narrows = settings.keys() & {"top_k", "top_p", "min_p"}
            sampling |= {"temperature": 1 if narrows else 0, "top_k": _USUAL_TOP_K}
        return sampling | {name: value for name, value in settings.items() if name in sampling}

    def _fields(self, prompt: Prompt, settings: SharedSettings, kind: type) -> dict[str, Any]:
        """Those that a generation and an engine's request have alike."""
        if unknown := settings.keys() - kind.__annotations__.keys():
            raise TypeError(f"there is no setting {min(unknown)!r}")
        if settings.get("max_tokens", 1) < 1:
            raise ArgumentError("max_tokens must be at least 1")
        stop = settings.get("stop", [])
        stops = [c_string(each, "a stop") for each in ([stop] if isinstance(stop, str) else stop)]
        tokens = self._encode(prompt, settings)
        return {
            "prompt": tokens,
            "prompt_count": len(tokens),
            "continues": not _is_chat(prompt),
            "most_tokens": min(settings.get("max_tokens", 0), self.info.context),
            "seed": settings["seed"] if "seed" in settings else random.getrandbits(63),
            "stops": (ctypes.c_char_p * len(stops))(*stops),
            "stop_count": len(stops),
        }

    def _generation(self, prompt: Prompt, settings: Settings) -> GenerationStruct:
        return GenerationStruct(
            size=ctypes.sizeof(GenerationStruct),
            **self._fields(prompt, settings, Settings),
            **self._sampling(settings),
            tokenizer=self.tokenizer._pointer,
            speculate=settings.get("speculate", False),
        )

    def _pieces(self, generation: GenerationStruct) -> Generator[str, None, None]:
        """The library calls back with each token, so it runs in a thread, one token ahead."""
        pieces: queue.SimpleQueue[str | Exception | None] = queue.SimpleQueue()
        wanted, is_closed = threading.Semaphore(), threading.Event()

        def visit(_token: int, text: Any, size: int, _user: None) -> bool:
            if size and not is_closed.is_set():
                pieces.put(text[:size].decode())
                wanted.acquire()
            return not is_closed.is_set()

        def work() -> None:
            try:
                with self._sequence() as sequence:
                    checked(model_library().assay_generate, sequence, generation)
                pieces.put(None)
            except Exception as error:
                pieces.put(error)

        generation.visit = TokenVisitor(visit)
        generation.keeps_reading = ReadingVisitor(lambda _: not is_closed.is_set())
        worker = threading.Thread(target=work, daemon=True)
        worker.start()
        try:
            while (piece := pieces.get()) is not None:
                if isinstance(piece, Exception):
                    raise piece
                yield piece
                wanted.release()
        finally:
            is_closed.set()
            wanted.release()
            if not sys.is_finalizing():  # by when a daemon never runs again
                worker.join()

    def stream(self, prompt: Prompt, **settings: Unpack[Settings]) -> Generator[str, None, None]:
        """The new text, a piece at a time. Closing or dropping the iterator stops the model."""
        return self._pieces(self._generation(prompt, settings))

    def generate(self, prompt: Prompt, **settings: Unpack[Settings]) -> str:
        return "".join(self.stream(prompt, **settings))

    def chat(self, messages: str | Sequence[Message], **settings: Unpack[Settings]) -> str:
        """The assistant's answer. A string is one message from the user."""
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        return self.generate(messages, **settings)
