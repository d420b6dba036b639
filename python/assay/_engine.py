"""Many requests at once on one model. See docs/engine.md."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterable, Mapping, Sized
from typing import TYPE_CHECKING, Literal, NamedTuple

from ._errors import ArgumentError, Error
from ._handles import free_with
from ._library import checked, library
from ._model import Model, Prompt, SharedSettings
from ._model_library import (
    EngineOptionsStruct,
    EventStruct,
    RequestStruct,
    SamplingStruct,
    StepStruct,
    model_library,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

Finish = Literal["end", "max_tokens", "context", "stop", "error"]

_FINISHES: list[Finish | None] = [None, "end", "max_tokens", "context", "stop", "error"]
_CACHES = {"auto": 0, "f16": 1, "bf16": 2, "f32": 3, "f8_e4m3": 4}
_MOST_TOP_LOGPROBS = 20


class RequestSettings(SharedSettings, total=False):
    ignore_eos: bool
    logprobs: bool
    top_logprobs: int


class EngineInfo(NamedTuple):
    context: int
    sequences: int
    chunk: int
    pages: int
    page_tokens: int
    kv: str
    cache_bytes: int


class EngineCounts(NamedTuple):
    running: int
    waiting: int
    pages_used: int
    pages_cached: int
    steps: int  # this and the rest count from when the engine was made
    prompt_tokens: int
    cached_tokens: int
    generated_tokens: int
    evictions: int
    recomputed_tokens: int
    finished: int
    cancelled: int
    failed: int


class Usage(NamedTuple):
    prompt_tokens: int
    cached_tokens: int  # those of the prompt that an earlier request had left in the cache
    generated_tokens: int


class Event(NamedTuple):
    """A request's next token, its end, or both."""

    request: int
    token: int | None
    text: str
    logprob: float | None
    top_logprobs: dict[int, float]  # by token, likeliest first
    finish: Finish | None
    failure: str | None
    usage: Usage


class Answer(NamedTuple):
    text: str
    tokens: list[int]
    logprobs: list[float]
    top_logprobs: list[dict[int, float]]
    finish: Finish
    failure: str | None
    usage: Usage


def _event(given: EventStruct) -> Event:
    count, has_token = given.top_count, given.token >= 0
    return Event(
        request=given.request,
        token=given.token if has_token else None,
        text=given.text[: given.bytes].decode(),
        logprob=given.logprob if given.top_logprobs else None,
        top_logprobs=dict(zip(given.top_tokens[:count], given.top_logprobs[:count], strict=True)),
        finish=_FINISHES[given.finish],
        failure=given.failure and given.failure.decode(),
        usage=Usage(*given.usage),
    )


def _answer(events: list[Event]) -> Answer:
    last = events[-1]
    assert last.finish
    return Answer(
        text="".join(each.text for each in events),
        tokens=[each.token for each in events if each.token is not None],
        logprobs=[each.logprob for each in events if each.logprob is not None],
        top_logprobs=[each.top_logprobs for each in events if each.top_logprobs],
        finish=last.finish,
        failure=last.failure,
        usage=last.usage,
    )


class Engine:
    """Continuous batching over a paged cache. Threads may share it, and their calls take turns.

    A size of 0 is the default. `context`, `kv` and `exact` default to those that the model was
    given. With `text=False` it needs no tokenizer: prompts are tokens, and no token ends an answer.
    """

    def __init__(
        self,
        model: Model,
        *,
        context: int | None = None,
        sequences: int = 0,
        chunk: int = 0,
        cache_tokens: int = 0,
        kv: str | None = None,
        exact: bool | None = None,
        invariant: bool = False,
        prefix_reuse: bool = True,
        text: bool = True,
    ) -> None:
        if kv is not None and kv not in _CACHES:
            raise ArgumentError(f"kv must be one of {', '.join(_CACHES)}, not {kv!r}")
        self.model, self._lock = model, threading.RLock()
        options = EngineOptionsStruct(
            size=ctypes.sizeof(EngineOptionsStruct),
            tokenizer=model.tokenizer._pointer if text else None,
            context=model._options.context if context is None else context,
            sequences=sequences,
            chunk=chunk,
            cache_tokens=cache_tokens,
            cache=model._options.cache if kv is None else _CACHES[kv],
            exact_math=model._options.exact_math if exact is None else exact,
            invariant=invariant,
            no_prefix_reuse=not prefix_reuse,
        )
        self._pointer = checked(model_library().assay_engine_new, model._pointer, options)
        free_with(self, model_library().assay_engine_free, self._pointer)
        info = model_library().assay_engine_describe(self._pointer).contents
        self.info = EngineInfo(
            kv=library.assay_type_name(info.cache_type).decode(),
            **{name: getattr(info, name) for name in EngineInfo._fields if name != "kv"},
        )

    def warm_up(self) -> None:
        """Compiles and records every size of step now, and not when it is first needed."""
        with self._lock:
            checked(model_library().assay_engine_warm_up, self._pointer)

    def add(self, prompt: Prompt, **settings: Unpack[RequestSettings]) -> int:
        """Queues a request, and returns the number that its events will have."""
        if isinstance(prompt, Mapping) or not isinstance(prompt, Sized):
            raise ArgumentError(
                "a prompt must be text, a list of tokens or a list of messages, not "
                f"{type(prompt).__name__}; generate takes a list of such prompts"
            )
        if settings.get("logprobs", False) not in (True, False):
            raise ArgumentError("logprobs is True or False; top_logprobs counts the alternatives")
        top = settings.get("top_logprobs", 0)
        if not 0 <= top <= _MOST_TOP_LOGPROBS:
            raise ArgumentError(
                f"top_logprobs is {top}, and must be from 0 to {_MOST_TOP_LOGPROBS}"
            )
        request = RequestStruct(
            size=ctypes.sizeof(RequestStruct),
            **self.model._fields(prompt, settings, RequestSettings),
            sampling=SamplingStruct(**self.model._sampling(settings)),
            ignore_eos=settings.get("ignore_eos", False),
            logprobs=settings.get("logprobs", False),
            top_logprobs=top,
        )
        number = ctypes.c_int64()
        with self._lock:
            checked(model_library().assay_engine_add, self._pointer, request, number)
        return number.value

    def cancel(self, request: int) -> bool:
        """It has no more events. False if it had ended."""
        with self._lock:
            return bool(model_library().assay_engine_cancel(self._pointer, request))

    def step(self) -> list[Event]:
        with self._lock:
            step = StepStruct.from_address(
                checked(model_library().assay_engine_step, self._pointer)
            )
            return [_event(each) for each in step.events[: step.event_count]]

    @property
    def is_busy(self) -> bool:
        with self._lock:
            return bool(model_library().assay_engine_is_busy(self._pointer))

    @property
    def counts(self) -> EngineCounts:
        with self._lock:
            return EngineCounts(*model_library().assay_engine_count(self._pointer).values)

    def generate(
        self, prompts: Iterable[Prompt], **settings: Unpack[RequestSettings]
    ) -> list[Answer]:
        """Runs them all to their ends, on an engine that has no other requests."""
        if isinstance(prompts, str):
            raise ArgumentError("prompts must be a list of prompts, and not one string")
        events: dict[int, list[Event]] = {}
        with self._lock:
            if self.is_busy:
                raise Error("the engine has requests whose events would be lost; use add and step")
            try:
                for prompt in prompts:
                    events[self.add(prompt, **settings)] = []
                while self.is_busy:
                    for event in self.step():
                        events[event.request].append(event)
            finally:
                for request in events:
                    self.cancel(request)
        return [_answer(each) for each in events.values()]
