"""libassay_model.so, and the structs and functions of model.h, engine.h and tokenizer.h.

It is loaded when first needed, since a package that was built without its dependencies lacks it.
"""

import ctypes
import functools
from ctypes import (
    POINTER,
    c_bool,
    c_char,
    c_char_p,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

from ._errors import UnsupportedError
from ._library import ErrorStruct, find_library, load_library


class TokenizerInfoStruct(ctypes.Structure):
    _fields_ = (("token_count", c_int32), ("begin_token", c_int32), ("chat_format", c_char_p))


class TokensStruct(ctypes.Structure):
    _fields_ = (("ids", POINTER(c_int32)), ("count", c_size_t), ("capacity", c_size_t))


class ChatStruct(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("messages", c_char_p),
        ("tools", c_char_p),
        ("variables", c_char_p),
    )


class ModelOptionsStruct(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("quantize", c_int),
        ("progress", c_void_p),
        ("user", c_void_p),
        ("activations", c_int),
    )


class SamplingStruct(ctypes.Structure):
    _fields_ = (
        ("temperature", c_float),
        ("top_k", c_int64),
        ("top_p", c_float),
        ("min_p", c_float),
        ("repetition_penalty", c_float),
        ("presence_penalty", c_float),
        ("frequency_penalty", c_float),
    )


class ModelInfoStruct(ctypes.Structure):
    _fields_ = (
        ("architecture", c_char_p),
        ("layers", c_int64),
        ("dim", c_int64),
        ("vocab", c_int64),
        ("context", c_int64),
        ("parameters", c_int64),
        ("weight_bytes", c_int64),
        ("types", c_char * 80),
        ("sampling", SamplingStruct),
    )


class SequenceOptionsStruct(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("context", c_int64),
        ("chunk", c_int64),
        ("exact_math", c_bool),
        ("f32_cache", c_bool),
        ("invariant", c_bool),
        ("cache", c_int),
    )


TokenVisitor = ctypes.CFUNCTYPE(c_bool, c_int32, POINTER(c_char), c_size_t, c_void_p)
ReadingVisitor = ctypes.CFUNCTYPE(c_bool, c_void_p)


class GenerationStruct(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("prompt", POINTER(c_int32)),
        ("prompt_count", c_size_t),
        ("tokenizer", c_void_p),
        ("visit", TokenVisitor),
        ("user", c_void_p),
        ("continues", c_bool),
        ("most_tokens", c_int64),
        ("temperature", c_float),
        ("top_k", c_int64),
        ("top_p", c_float),
        ("seed", c_uint64),
        ("speculate", c_bool),
        ("min_p", c_float),
        ("repetition_penalty", c_float),
        ("presence_penalty", c_float),
        ("frequency_penalty", c_float),
        ("stops", POINTER(c_char_p)),
        ("stop_count", c_size_t),
        ("keeps_reading", ReadingVisitor),
    )


class EngineOptionsStruct(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("tokenizer", c_void_p),
        ("context", c_int64),
        ("sequences", c_int64),
        ("chunk", c_int64),
        ("cache_tokens", c_int64),
        ("cache", c_int),
        ("exact_math", c_bool),
        ("invariant", c_bool),
        ("no_prefix_reuse", c_bool),
    )


class EngineInfoStruct(ctypes.Structure):
    _fields_ = (
        *((name, c_int64) for name in ["context", "sequences", "chunk", "pages", "page_tokens"]),
        ("cache_type", c_int),
        ("cache_bytes", c_int64),
    )


class RequestStruct(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("prompt", POINTER(c_int32)),
        ("prompt_count", c_size_t),
        ("most_tokens", c_int64),
        ("user", c_void_p),
        ("sampling", SamplingStruct),
        ("seed", c_uint64),
        ("stops", POINTER(c_char_p)),
        ("stop_count", c_size_t),
        ("ignore_eos", c_bool),
        ("continues", c_bool),
        ("logprobs", c_bool),
        ("top_logprobs", c_int),
    )


class EventStruct(ctypes.Structure):
    _fields_ = (
        ("request", c_int64),
        ("user", c_void_p),
        ("token", c_int32),
        ("text", POINTER(c_char)),
        ("bytes", c_size_t),
        ("logprob", c_float),
        ("top_count", c_int),
        ("top_tokens", POINTER(c_int32)),
        ("top_logprobs", POINTER(c_float)),
        ("finish", c_int),
        ("stop", c_int),
        ("failure", c_char_p),
        ("usage", c_int64 * 3),
    )


class StepStruct(ctypes.Structure):
    _fields_ = (("events", POINTER(EventStruct)), ("event_count", c_size_t))


class EngineCountsStruct(ctypes.Structure):
    _fields_ = (("values", c_int64 * 13),)


_ERROR, _TOKENS, _CHAT = POINTER(ErrorStruct), POINTER(TokensStruct), POINTER(ChatStruct)
_SIZE = POINTER(c_size_t)

_SIGNATURES: dict[str, list[Any]] = {
    "tokenizer_open_with_template": [c_void_p, c_char_p, c_char_p, _ERROR],
    "tokenizer_close": [None, c_void_p],
    "tokenizer_describe": [POINTER(TokenizerInfoStruct), c_void_p],
    "tokenizer_is_end": [c_bool, c_void_p, c_int32],
    "tokenizer_encode": [c_int, c_void_p, c_char_p, c_size_t, c_uint, _TOKENS, _ERROR],
    "tokenizer_encode_messages": [c_int, c_void_p, _CHAT, _TOKENS, _ERROR],
    "tokenizer_render_messages": [c_void_p, c_void_p, _CHAT, _SIZE, _ERROR],
    "tokens_free": [None, _TOKENS],
    "decoder_new": [c_void_p, c_void_p, c_bool],
    "decoder_free": [None, c_void_p],
    "decoder_add": [c_void_p, c_void_p, c_int32, _SIZE],
    "decoder_finish": [c_void_p, c_void_p, _SIZE],
    "model_open": [c_void_p, c_void_p, c_char_p, POINTER(ModelOptionsStruct), _ERROR],
    "model_close": [None, c_void_p],
    "model_describe": [POINTER(ModelInfoStruct), c_void_p],
    "sequence_new": [c_void_p, c_void_p, POINTER(SequenceOptionsStruct), _ERROR],
    "sequence_free": [None, c_void_p],
    "sequence_feed": [c_int, c_void_p, POINTER(c_int32), c_size_t, c_void_p, c_size_t, _ERROR],
    "sequence_rewind": [c_size_t, c_void_p, c_size_t],
    "generate": [c_void_p, c_void_p, POINTER(GenerationStruct), _ERROR],
    "engine_new": [c_void_p, c_void_p, POINTER(EngineOptionsStruct), _ERROR],
    "engine_free": [None, c_void_p],
    "engine_warm_up": [c_int, c_void_p, _ERROR],
    "engine_describe": [POINTER(EngineInfoStruct), c_void_p],
    "engine_add": [c_int, c_void_p, POINTER(RequestStruct), POINTER(c_int64), _ERROR],
    "engine_cancel": [c_bool, c_void_p, c_int64],
    "engine_is_busy": [c_bool, c_void_p],
    "engine_step": [c_void_p, c_void_p, _ERROR],
    "engine_count": [EngineCountsStruct, c_void_p],
}


@functools.cache
def model_library() -> ctypes.CDLL:
    kernels = find_library()
    try:
        return load_library(kernels.with_name(kernels.name.replace(".", "_model.", 1)), _SIGNATURES)
    except (OSError, AttributeError) as cause:
        raise UnsupportedError(
            f"{cause}; models need a package that was built with Jansson, PCRE2 and utf8proc "
            "installed, as `scripts/setup.sh package` installs them"
        ) from None
