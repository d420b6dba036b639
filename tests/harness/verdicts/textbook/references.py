"""The ops as one would write them in NumPy, in the float32 in which they get their inputs."""

import numpy


def add(a, b):
    return a + b


def copy(x):
    return x


def silu_gate(gate, up):
    return gate / (1 + numpy.exp(-gate)) * up


def gelu(x):
    return 0.5 * x * (1 + numpy.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def softcap(x, cap):
    return cap * numpy.tanh(x / cap)


def embedding(table, ids):
    return table[ids] * 11.3


def matmul(x, w):
    return x @ w.T


def rms_norm(x, weight):
    return x / numpy.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight


def layer_norm(x, weight, bias):
    centred = x - x.mean(-1, keepdims=True)
    return centred / numpy.sqrt(x.var(-1, keepdims=True) + 1e-5) * weight + bias


def softmax(x):
    weights = numpy.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def rope(x, position):
    first, second = numpy.split(x, 2, axis=-1)
    pairs = first.shape[-1]
    positions = position + numpy.arange(len(x))[:, None, None]
    angles = positions * 10000.0 ** (-numpy.arange(pairs) / pairs)
    cos, sin = numpy.cos(angles), numpy.sin(angles)
    return numpy.concatenate([first * cos - second * sin, first * sin + second * cos], axis=-1)


def kv_store(keys, values, key_cache, value_cache, position):
    slots = (position + numpy.arange(len(keys))) % len(key_cache)
    key_cache, value_cache = key_cache.copy(), value_cache.copy()
    key_cache[slots], value_cache[slots] = keys, values
    return key_cache, value_cache


def rope_store(q, keys, values, key_cache, value_cache, position):
    caches = kv_store(rope(keys, position), values, key_cache, value_cache, position)
    return (rope(q, position), *caches)


def attention(q, keys, values):
    scores = numpy.einsum("rhd,khd->rhk", q, keys) / q.shape[-1] ** 0.5
    return numpy.einsum("rhk,khd->rhd", softmax(scores), values)


def argmax(logits):
    return logits.argmax(-1)
