# Generated from src/ops/ by `make generate`.
# ruff: noqa: E501, RUF002
# fmt: off
from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from ._call import Caller, Op, Operand, Options, Parameter
from ._tensor import TensorLike

if TYPE_CHECKING:
    from typing_extensions import Unpack

STRUCT_BYTES = {
    "assay_error": 1024,
    "assay_device_info": 1488,
    "assay_device_options": 40,
    "assay_tensor": 96,
    "assay_op": 32,
    "assay_dispatch_info": 64,
}

OPS = {
    "matmul": Op("matmul", 1, 1016, {"batch": 1, "m": 1, "n": 4096, "k": 4096}, [
        Operand("x", 32, ["batch", "m", "k"], "x", "f32"),
        Operand("w", 128, ["batch", "n", "k"], "w", "f32", is_packable=True),
        Operand("bias", 224, ["n"], "bias", "f32", is_unusual=True, is_optional=True),
        Operand("out", 320, ["batch", "m", "n"], "out", "f32", is_output=True, halved_by="gate"),
        Operand("norm_weight", 424, ["k"], "norm_weight", "f32", is_unusual=True, is_optional=True),
        Operand("residual", 520, ["batch", "m", "n"], "residual", "f32", is_unusual=True, is_optional=True),
        Operand("x_scales", 632, ["batch", "m", "k"], "x_scales", "f32", is_unusual=True, is_optional=True, holds_scales=True),
        Operand("w_scales", 728, ["batch", "n", "k"], "w_scales", "f32", is_unusual=True, is_optional=True, holds_scales=True),
        Operand("stored_scale", 824, ["n"], "stored_scale", "f32", is_unusual=True, is_optional=True, holds_scales=True),
        Operand("out_scales", 920, ["batch", "m", "n"], "out_scales", "f32", is_output=True, is_unusual=True, is_optional=True, has_one_type=True, holds_scales=True),
    ], [
        Parameter("softcap", 416, "f", 0, 0, []),
        Parameter("norm_eps", 616, "f", 1e-06, 0, []),
        Parameter("gate", 620, "i", 0, 0, ["none", "silu", "gelu", "gelu_erf", "sigmoid", "clamped"]),
        Parameter("gate_alpha", 624, "f", 1.702, 0, []),
        Parameter("gate_limit", 628, "f", 7, 0, []),
    ]),
    "rms_norm": Op("rms_norm", 2, 432, {"batch": 1, "rows": 2048, "dim": 2048}, [
        Operand("x", 32, ["batch", "rows", "dim"], "x", "f32"),
        Operand("weight", 128, ["dim"], "weight", "f32", is_optional=True),
        Operand("out", 224, ["batch", "rows", "dim"], "out", "f32", is_output=True),
        Operand("residual", 328, ["batch", "rows", "dim"], "residual", "f32", is_unusual=True, is_optional=True),
    ], [
        Parameter("eps", 320, "f", 1e-06, 0, []),
        Parameter("scale", 424, "f", 1, 0, []),
    ]),
    "layer_norm": Op("layer_norm", 3, 424, {"batch": 1, "rows": 2048, "dim": 2048}, [
        Operand("x", 32, ["batch", "rows", "dim"], "x", "f32"),
        Operand("weight", 128, ["dim"], "weight", "f32", is_optional=True),
        Operand("out", 320, ["batch", "rows", "dim"], "out", "f32", is_output=True),
        Operand("bias", 224, ["dim"], "bias", "f32", is_optional=True),
    ], [
        Parameter("eps", 416, "f", 1e-05, 0, []),
    ]),
    "add": Op("add", 4, 328, {"batch": 1, "rows": 2048, "dim": 2048}, [
        Operand("a", 32, ["batch", "rows", "dim"], "a", "f32"),
        Operand("b", 128, ["batch", "rows", "dim"], "b", "f32"),
        Operand("out", 224, ["batch", "rows", "dim"], "out", "f32", is_output=True),
    ], [
        Parameter("scale", 320, "f", 1, 0, []),
    ]),
    "copy": Op("copy", 5, 224, {"batch": 1, "rows": 2048, "dim": 2048}, [
        Operand("x", 32, ["batch", "rows", "dim"], "x", "f32", is_packable=True),
        Operand("out", 128, ["batch", "rows", "dim"], "out", "f32", is_output=True),
    ], [
    ]),
    "gated_activation": Op("gated_activation", 6, 336, {"batch": 1, "rows": 2048, "dim": 2048}, [
        Operand("gate", 32, ["batch", "rows", "dim"], "gate", "f32"),
        Operand("up", 128, ["batch", "rows", "dim"], "up", "f32"),
        Operand("out", 224, ["batch", "rows", "dim"], "out", "f32", is_output=True),
    ], [
        Parameter("activation", 320, "i", 0, 0, ["silu", "gelu", "gelu_erf", "sigmoid", "clamped"]),
        Parameter("alpha", 324, "f", 1.702, 0, []),
        Parameter("limit", 328, "f", 7, 0, []),
    ]),
    "gelu": Op("gelu", 7, 232, {"batch": 1, "rows": 2048, "dim": 2048}, [
        Operand("x", 32, ["batch", "rows", "dim"], "x", "f32"),
        Operand("out", 128, ["batch", "rows", "dim"], "out", "f32", is_output=True),
    ], [
        Parameter("exact", 224, "?", 0, 0, []),
    ]),
    "softcap": Op("softcap", 8, 232, {"batch": 1, "rows": 2048, "dim": 2048}, [
        Operand("x", 32, ["batch", "rows", "dim"], "x", "f32"),
        Operand("out", 128, ["batch", "rows", "dim"], "out", "f32", is_output=True),
    ], [
        Parameter("cap", 224, "f", 1, 30, []),
    ]),
    "softmax": Op("softmax", 9, 224, {"batch": 1, "rows": 2048, "dim": 2048}, [
        Operand("x", 32, ["batch", "rows", "dim"], "x", "f32"),
        Operand("out", 128, ["batch", "rows", "dim"], "out", "f32", is_output=True),
    ], [
    ]),
    "embedding": Op("embedding", 10, 328, {"rows": 512, "vocab": 8192, "dim": 1024}, [
        Operand("table", 32, ["vocab", "dim"], "table", "f32", is_packable=True),
        Operand("ids", 128, ["rows"], "ids", "i32"),
        Operand("out", 224, ["rows", "dim"], "out", "f32", is_output=True),
    ], [
        Parameter("scale", 320, "f", 1, 0, []),
    ]),
    "rope": Op("rope", 11, 832, {"batch": 1, "rows": 512, "heads": 16, "head_dim": 128, "pairs": 0, "table": 0, "sequences": 0}, [
        Operand("x", 32, ["batch", "rows", "heads", "head_dim"], "x", "f32"),
        Operand("positions", 128, ["batch", "rows"], "positions", "i32", is_unusual=True, is_optional=True),
        Operand("factors", 224, ["pairs"], "factors", "f32", is_unusual=True, is_optional=True),
        Operand("cos", 320, ["table", "pairs"], "tables", "f32", is_unusual=True, is_optional=True),
        Operand("sin", 416, ["table", "pairs"], "tables", "f32", is_unusual=True, is_optional=True),
        Operand("out", 512, ["batch", "rows", "heads", "head_dim"], "out", "f32", is_output=True),
        Operand("lengths", 640, ["sequences"], "lengths", "i32", is_unusual=True, is_optional=True),
        Operand("ends", 736, ["sequences"], "ends", "i32", is_unusual=True, is_optional=True),
    ], [
        Parameter("position", 608, "q", 0, 0, []),
        Parameter("rotary_dim", 616, "q", 0, 0, []),
        Parameter("base", 624, "f", 10000, 0, []),
        Parameter("position_scale", 628, "f", 1, 0, []),
        Parameter("interleaved", 632, "?", 0, 0, []),
        Parameter("same_position", 633, "?", 0, 0, []),
    ]),
    "kv_store": Op("kv_store", 12, 816, {"batch": 1, "rows": 1, "capacity": 512, "kv_heads": 8, "head_dim": 128, "value_dim": 0, "sequences": 0, "pages": 0, "page": 0, "most_pages": 0}, [
        Operand("keys", 32, ["batch", "rows", "kv_heads", "head_dim"], "new", "f32"),
        Operand("values", 128, ["batch", "rows", "kv_heads", "value_dim"], "new", "f32"),
        Operand("positions", 224, ["batch"], "positions", "i32", is_optional=True),
        Operand("key_cache", 320, ["batch", "capacity", "kv_heads", "head_dim"], "kv", "f32", is_output=True, is_updated=True),
        Operand("value_cache", 416, ["batch", "capacity", "kv_heads", "value_dim"], "kv", "f32", is_output=True, is_updated=True),
        Operand("lengths", 520, ["sequences"], "lengths", "i32", is_unusual=True, is_optional=True),
        Operand("ends", 616, ["sequences"], "ends", "i32", is_unusual=True, is_optional=True),
        Operand("page_table", 712, ["sequences", "most_pages"], "page_table", "i32", is_unusual=True, is_optional=True),
    ], [
        Parameter("position", 512, "q", 0, 0, []),
        Parameter("key_scale", 808, "f", 1, 0, []),
        Parameter("value_scale", 812, "f", 1, 0, []),
    ]),
    "attention": Op("attention", 13, 1328, {"batch": 1, "rows": 1, "ctx": 4096, "capacity": 0, "heads": 16, "kv_heads": 8, "head_dim": 128, "value_dim": 0, "sequences": 0, "pages": 0, "page": 0, "most_pages": 0, "first_ctx": 0, "first_rows": 0}, [
        Operand("q", 32, ["batch", "rows", "heads", "head_dim"], "q", "f32"),
        Operand("key_cache", 128, ["batch", "capacity", "kv_heads", "head_dim"], "kv", "f32"),
        Operand("value_cache", 224, ["batch", "capacity", "kv_heads", "value_dim"], "kv", "f32"),
        Operand("new_keys", 320, ["batch", "rows", "kv_heads", "head_dim"], "new", "f32", is_unusual=True, is_optional=True),
        Operand("new_values", 416, ["batch", "rows", "kv_heads", "value_dim"], "new", "f32", is_unusual=True, is_optional=True),
        Operand("positions", 512, ["batch"], "positions", "i32", is_optional=True),
        Operand("mask", 608, ["batch", "rows", "rows"], "mask", "i32", is_unusual=True, is_optional=True),
        Operand("out", 704, ["batch", "rows", "heads", "value_dim"], "out", "f32", is_output=True),
        Operand("sinks", 840, ["heads"], "sinks", "f32", is_unusual=True, is_optional=True),
        Operand("lse", 936, ["batch", "rows", "heads"], "lse", "f32", is_output=True, is_unusual=True, is_optional=True, has_one_type=True),
        Operand("lengths", 1032, ["sequences"], "lengths", "i32", is_unusual=True, is_optional=True),
        Operand("ends", 1128, ["sequences"], "ends", "i32", is_unusual=True, is_optional=True),
        Operand("page_table", 1224, ["sequences", "most_pages"], "page_table", "i32", is_unusual=True, is_optional=True),
    ], [
        Parameter("position", 800, "q", 0, 0, []),
        Parameter("window", 808, "q", 0, 0, []),
        Parameter("scale", 816, "f", 0, 0, []),
        Parameter("softcap", 820, "f", 0, 0, []),
        Parameter("causal", 824, "?", 0, 0, []),
        Parameter("mostly_short", 825, "?", 0, 0, []),
        Parameter("max_capacity", 832, "q", 0, 0, []),
        Parameter("key_scale", 1320, "f", 1, 0, []),
        Parameter("value_scale", 1324, "f", 1, 0, []),
    ]),
    "sample": Op("sample", 14, 1208, {"batch": 1, "vocab": 151936, "ranks": 0, "top": 0, "fields": 0, "halves": 0}, [
        Operand("logits", 32, ["batch", "vocab"], "logits", "f32"),
        Operand("uniform", 128, ["batch"], "uniform", "f32", is_optional=True),
        Operand("token", 224, ["batch"], "token", "i32", is_output=True, has_one_type=True),
        Operand("ids", 320, ["batch", "ranks"], "ids", "i32", is_output=True, is_unusual=True, is_optional=True, has_one_type=True),
        Operand("probabilities", 416, ["batch", "ranks"], "probabilities", "f32", is_output=True, is_unusual=True, is_optional=True, has_one_type=True),
        Operand("settings", 536, ["batch", "fields"], "settings", "f32", is_unusual=True, is_optional=True),
        Operand("seeds", 632, ["batch", "halves"], "seeds", "i32", is_unusual=True, is_optional=True),
        Operand("positions", 728, ["batch"], "positions", "i32", is_unusual=True, is_optional=True),
        Operand("not_finite", 824, ["batch"], "not_finite", "i32", is_output=True, is_unusual=True, is_optional=True, has_one_type=True),
        Operand("logprob", 920, ["batch"], "logprob", "f32", is_output=True, is_unusual=True, is_optional=True, has_one_type=True),
        Operand("top_ids", 1016, ["batch", "top"], "top_ids", "i32", is_output=True, is_unusual=True, is_optional=True, has_one_type=True),
        Operand("top_logprobs", 1112, ["batch", "top"], "top_logprobs", "f32", is_output=True, is_unusual=True, is_optional=True, has_one_type=True),
    ], [
        Parameter("k", 512, "q", 0, 0, []),
        Parameter("temperature", 520, "f", 0, 1, []),
        Parameter("top_p", 524, "f", 0, 0, []),
        Parameter("min_p", 528, "f", 0, 0, []),
        Parameter("u", 532, "f", 0, 0, []),
    ]),
    "rope_store": Op("rope_store", 15, 1416, {"batch": 1, "rows": 1, "capacity": 512, "kv_heads": 8, "head_dim": 128, "value_dim": 0, "heads": 16, "pairs": 0, "sequences": 0, "pages": 0, "page": 0, "most_pages": 0}, [
        Operand("keys", 128, ["batch", "rows", "kv_heads", "head_dim"], "new", "f32", is_optional=True),
        Operand("values", 224, ["batch", "rows", "kv_heads", "value_dim"], "new", "f32", is_optional=True),
        Operand("positions", 512, ["batch"], "positions", "i32", is_optional=True),
        Operand("key_cache", 800, ["batch", "capacity", "kv_heads", "head_dim"], "kv", "f32", is_output=True, is_optional=True, is_updated=True),
        Operand("value_cache", 896, ["batch", "capacity", "kv_heads", "value_dim"], "kv", "f32", is_output=True, is_optional=True, is_updated=True),
        Operand("q", 32, ["batch", "rows", "heads", "head_dim"], "q", "f32"),
        Operand("q_norm", 320, ["head_dim"], "norms", "f32", is_optional=True),
        Operand("key_norm", 416, ["head_dim"], "norms", "f32", is_optional=True),
        Operand("factors", 608, ["pairs"], "factors", "f32", is_unusual=True, is_optional=True),
        Operand("out", 704, ["batch", "rows", "heads", "head_dim"], "out", "f32", is_output=True),
        Operand("value_norm", 1024, ["value_dim"], "value_norm", "f32", is_unusual=True, is_optional=True),
        Operand("lengths", 1120, ["sequences"], "lengths", "i32", is_unusual=True, is_optional=True),
        Operand("ends", 1216, ["sequences"], "ends", "i32", is_unusual=True, is_optional=True),
        Operand("page_table", 1312, ["sequences", "most_pages"], "page_table", "i32", is_unusual=True, is_optional=True),
    ], [
        Parameter("position", 992, "q", 0, 0, []),
        Parameter("key_scale", 1408, "f", 1, 0, []),
        Parameter("value_scale", 1412, "f", 1, 0, []),
        Parameter("rotary_dim", 1000, "q", 0, 0, []),
        Parameter("base", 1008, "f", 10000, 0, []),
        Parameter("position_scale", 1012, "f", 1, 0, []),
        Parameter("interleaved", 1020, "?", 0, 0, []),
        Parameter("norm_eps", 1016, "f", 1e-06, 0, []),
    ]),
    "penalize": Op("penalize", 16, 720, {"batch": 1, "rows": 1, "dim": 151936, "tokens": 7, "length": 0, "fields": 0}, [
        Operand("logits", 32, ["batch", "rows", "dim"], "logits", "f32"),
        Operand("counts", 128, ["batch", "dim"], "counts", "i32", is_optional=True),
        Operand("recent", 224, ["batch", "tokens"], "recent", "i32", is_optional=True),
        Operand("out", 320, ["batch", "rows", "dim"], "out", "f32", is_output=True),
        Operand("penalties", 432, ["batch", "fields"], "penalties", "f32", is_unusual=True, is_optional=True),
        Operand("history", 528, ["length"], "history", "i32", is_unusual=True, is_optional=True),
        Operand("spans", 624, ["batch", "fields"], "history", "i32", is_unusual=True, is_optional=True),
    ], [
        Parameter("repetition", 416, "f", 1, 1.25, []),
        Parameter("presence", 420, "f", 0, 0.5, []),
        Parameter("frequency", 424, "f", 0, 0.25, []),
    ]),
    "causal_conv": Op("causal_conv", 17, 800, {"rows": 1, "sequences": 1, "slots": 0, "channels": 6144, "taps": 4, "history": 0}, [
        Operand("x", 32, ["rows", "channels"], "x", "f32"),
        Operand("ends", 224, ["sequences"], "ends", "i32", is_optional=True),
        Operand("read_slots", 320, ["sequences"], "read_slots", "i32", is_optional=True),
        Operand("write_slots", 416, ["sequences"], "write_slots", "i32", is_optional=True),
        Operand("row_slots", 512, ["rows"], "row_slots", "i32", is_unusual=True, is_optional=True),
        Operand("weight", 128, ["channels", "taps"], "weight", "f32"),
        Operand("state", 608, ["slots", "history", "channels"], "state", "f32", is_output=True, is_updated=True),
        Operand("out", 704, ["rows", "channels"], "out", "f32", is_output=True),
    ], [
    ]),
    "gated_norm": Op("gated_norm", 18, 424, {"batch": 1, "rows": 8192, "dim": 128}, [
        Operand("x", 32, ["batch", "rows", "dim"], "x", "f32"),
        Operand("gate", 128, ["batch", "rows", "dim"], "gate", "f32"),
        Operand("weight", 224, ["dim"], "weight", "f32", is_optional=True),
        Operand("out", 320, ["batch", "rows", "dim"], "out", "f32", is_output=True),
    ], [
        Parameter("eps", 416, "f", 1e-06, 0, []),
    ]),
    "delta_net": Op("delta_net", 19, 1480, {"rows": 1, "sequences": 1, "slots": 0, "channels": 0, "taps": 4, "history": 0, "key_heads": 0, "heads": 16, "key_dim": 128, "value_dim": 128}, [
        Operand("qkv", 32, ["rows", "channels"], "qkv", "f32"),
        Operand("ends", 512, ["sequences"], "ends", "i32", is_optional=True),
        Operand("read_slots", 608, ["sequences"], "read_slots", "i32", is_optional=True),
        Operand("write_slots", 704, ["sequences"], "write_slots", "i32", is_optional=True),
        Operand("row_slots", 800, ["rows"], "row_slots", "i32", is_unusual=True, is_optional=True),
        Operand("conv_weight", 1088, ["channels", "taps"], "conv", "f32", is_unusual=True, is_optional=True),
        Operand("conv_state", 1184, ["slots", "history", "channels"], "conv", "f32", is_output=True, is_unusual=True, is_optional=True, is_updated=True),
        Operand("alpha", 128, ["rows", "heads"], "alpha", "f32"),
        Operand("beta", 224, ["rows", "heads"], "beta", "f32"),
        Operand("decay_scale", 320, ["heads"], "decay_scale", "f32"),
        Operand("decay_bias", 416, ["heads"], "decay_bias", "f32"),
        Operand("state", 896, ["slots", "heads", "key_dim", "value_dim"], "state", "f32", is_output=True, is_updated=True, has_one_type=True),
        Operand("out", 992, ["rows", "heads", "value_dim"], "out", "f32", is_output=True),
        Operand("gate", 1280, ["rows", "heads", "value_dim"], "gate", "f32", is_unusual=True, is_optional=True),
        Operand("norm_weight", 1376, ["value_dim"], "norm_weight", "f32", is_unusual=True, is_optional=True),
    ], [
        Parameter("tiled_heads", 1476, "?", 0, 0, []),
        Parameter("norm_eps", 1472, "f", 1e-06, 0, []),
    ]),
    "experts": Op("experts", 20, 1320, {"rows": 1, "experts": 32, "dim": 1024, "ffn": 512, "n": 0}, [
        Operand("x", 32, ["rows", "dim"], "x", "f32"),
        Operand("logits", 128, ["rows", "experts"], "logits", "f32"),
        Operand("w", 224, ["experts", "n", "dim"], "w", "f32", is_packable=True),
        Operand("down", 320, ["experts", "dim", "ffn"], "down", "f32", is_packable=True),
        Operand("out", 416, ["rows", "dim"], "out", "f32", is_output=True),
        Operand("bias", 512, ["experts", "n"], "bias", "f32", is_unusual=True, is_optional=True),
        Operand("down_bias", 608, ["experts", "dim"], "down_bias", "f32", is_unusual=True, is_optional=True),
        Operand("choice_bias", 704, ["experts"], "choice_bias", "f32", is_unusual=True, is_optional=True),
        Operand("scales", 800, ["experts"], "scales", "f32", is_unusual=True, is_optional=True),
        Operand("norm_weight", 896, ["dim"], "norm_weight", "f32", is_unusual=True, is_optional=True),
        Operand("residual", 992, ["rows", "dim"], "residual", "f32", is_unusual=True, is_optional=True),
        Operand("shared", 1088, ["rows", "dim"], "shared", "f32", is_unusual=True, is_optional=True),
        Operand("shared_logits", 1184, ["rows"], "shared_logits", "f32", is_unusual=True, is_optional=True),
    ], [
        Parameter("used", 1280, "q", 1, 4, []),
        Parameter("scoring", 1288, "i", 0, 0, ["softmax", "sigmoid"]),
        Parameter("renormalize", 1292, "?", 0, 1, []),
        Parameter("scale", 1296, "f", 1, 0, []),
        Parameter("activation", 1300, "i", 0, 0, ["silu", "gelu", "gelu_erf", "sigmoid", "clamped"]),
        Parameter("alpha", 1304, "f", 1.702, 0, []),
        Parameter("limit", 1308, "f", 7, 0, []),
        Parameter("norm_eps", 1312, "f", 1e-06, 0, []),
    ]),
    "quantize_rows": Op("quantize_rows", 21, 520, {"batch": 1, "rows": 2048, "dim": 2048}, [
        Operand("x", 32, ["batch", "rows", "dim"], "x", "f32"),
        Operand("norm_weight", 416, ["dim"], "norm_weight", "f32", is_unusual=True, is_optional=True),
        Operand("stored_scale", 320, ["dim"], "stored_scale", "f32", is_unusual=True, is_optional=True, holds_scales=True),
        Operand("out", 128, ["batch", "rows", "dim"], "out", "f8_e4m3", is_output=True, has_one_type=True),
        Operand("scales", 224, ["batch", "rows", "dim"], "scales", "f32", is_output=True, is_optional=True, has_one_type=True, holds_scales=True),
    ], [
        Parameter("norm_eps", 512, "f", 1e-06, 0, []),
    ]),
}


class Ops(Caller):
    """The ops. A Device runs each at once, and a Batch records it."""

    def matmul(
        self,
        x: TensorLike,
        w: TensorLike,
        *,
        bias: TensorLike | None = None,
        out: TensorLike | None = None,
        norm_weight: TensorLike | None = None,
        residual: TensorLike | None = None,
        x_scales: TensorLike | None = None,
        w_scales: TensorLike | None = None,
        stored_scale: TensorLike | None = None,
        out_scales: TensorLike | None = None,
        softcap: float = 0,
        norm_eps: float = 1e-06,
        gate: Literal["none", "silu", "gelu", "gelu_erf", "sigmoid", "clamped"] = "none",
        gate_alpha: float = 1.702,
        gate_limit: float = 7,
        **options: Unpack[Options],
    ) -> Any:
        """out[m,n] = softcap(x[m,k] · w[n,k] + bias[n]), with a norm before, and a gate or residual after

        x: [batch, m, k]
        w: [batch, n, k]
        bias: [n]
        out: [batch, m, n], written
        norm_weight: [k]
        residual: [batch, m, n]
        x_scales: [batch or 1, m or 1, k / 128 or 1]
        w_scales: [batch or 1, n or that / 128 or 1, k / 128 or 1]
        stored_scale: [1]
        out_scales: [batch, m, n / 128 or 1], written
        """
        return self._call(OPS["matmul"], [x, w, bias, out, norm_weight, residual, x_scales, w_scales, stored_scale, out_scales], [softcap, norm_eps, gate, gate_alpha, gate_limit], options)

    def rms_norm(
        self,
        x: TensorLike,
        *,
        weight: TensorLike | None = None,
        out: TensorLike | None = None,
        residual: TensorLike | None = None,
        eps: float = 1e-06,
        scale: float = 1,
        **options: Unpack[Options],
    ) -> Any:
        """out = (x / sqrt(mean(x²) + eps) × weight + residual) × scale

        x: [batch, rows, dim]
        weight: [dim]
        out: [batch, rows, dim], written
        residual: [batch, rows, dim]
        """
        return self._call(OPS["rms_norm"], [x, weight, out, residual], [eps, scale], options)

    def layer_norm(
        self,
        x: TensorLike,
        *,
        weight: TensorLike | None = None,
        out: TensorLike | None = None,
        bias: TensorLike | None = None,
        eps: float = 1e-05,
        **options: Unpack[Options],
    ) -> Any:
        """out = (x − mean(x)) / sqrt(variance(x) + eps) × weight + bias

        x: [batch, rows, dim]
        weight: [dim]
        out: [batch, rows, dim], written
        bias: [dim]
        """
        return self._call(OPS["layer_norm"], [x, weight, out, bias], [eps], options)

    def add(
        self,
        a: TensorLike,
        b: TensorLike,
        *,
        out: TensorLike | None = None,
        scale: float = 1,
        **options: Unpack[Options],
    ) -> Any:
        """out = (a + b) × scale

        a: [batch, rows, dim]
        b: [batch, rows, dim]
        out: [batch, rows, dim], written
        """
        return self._call(OPS["add"], [a, b, out], [scale], options)

    def copy(
        self,
        x: TensorLike,
        *,
        out: TensorLike | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """out = x, rounded to out's type

        x: [batch, rows, dim]
        out: [batch, rows, dim], written
        """
        return self._call(OPS["copy"], [x, out], [], options)

    def gated_activation(
        self,
        gate: TensorLike,
        up: TensorLike,
        *,
        out: TensorLike | None = None,
        activation: Literal["silu", "gelu", "gelu_erf", "sigmoid", "clamped"] = "silu",
        alpha: float = 1.702,
        limit: float = 7,
        **options: Unpack[Options],
    ) -> Any:
        """out = activation(gate) × up

        gate: [batch, rows, dim]
        up: [batch, rows, dim]
        out: [batch, rows, dim], written
        """
        return self._call(OPS["gated_activation"], [gate, up, out], [activation, alpha, limit], options)

    def gelu(
        self,
        x: TensorLike,
        *,
        out: TensorLike | None = None,
        exact: bool = False,
        **options: Unpack[Options],
    ) -> Any:
        """out = x / 2 × (1 + tanh(√(2/π) × (x + 0.044715 x³))), or if exact, x / 2 × (1 + erf(x / √2))

        x: [batch, rows, dim]
        out: [batch, rows, dim], written
        """
        return self._call(OPS["gelu"], [x, out], [exact], options)

    def softcap(
        self,
        x: TensorLike,
        *,
        out: TensorLike | None = None,
        cap: float = 1,
        **options: Unpack[Options],
    ) -> Any:
        """out = cap × tanh(x / cap)

        x: [batch, rows, dim]
        out: [batch, rows, dim], written
        """
        return self._call(OPS["softcap"], [x, out], [cap], options)

    def softmax(
        self,
        x: TensorLike,
        *,
        out: TensorLike | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """out = exp(x) / Σ exp(x)

        x: [batch, rows, dim]
        out: [batch, rows, dim], written
        """
        return self._call(OPS["softmax"], [x, out], [], options)

    def embedding(
        self,
        table: TensorLike,
        ids: TensorLike,
        *,
        out: TensorLike | None = None,
        scale: float = 1,
        **options: Unpack[Options],
    ) -> Any:
        """out[row] = table[ids[row]] × scale

        table: [vocab, dim]
        ids: [rows]
        out: [rows, dim], written
        """
        return self._call(OPS["embedding"], [table, ids, out], [scale], options)

    def rope(
        self,
        x: TensorLike,
        *,
        positions: TensorLike | None = None,
        factors: TensorLike | None = None,
        cos: TensorLike | None = None,
        sin: TensorLike | None = None,
        out: TensorLike | None = None,
        lengths: TensorLike | None = None,
        ends: TensorLike | None = None,
        position: int = 0,
        rotary_dim: int = 0,
        base: float = 10000,
        position_scale: float = 1,
        interleaved: bool = False,
        same_position: bool = False,
        **options: Unpack[Options],
    ) -> Any:
        """out = x, with pair i rotated by position × position_scale × base^(−2i / rotary_dim) / factors[i]

        x: [batch, rows, heads, head_dim]
        positions: [batch, rows]
        factors: [pairs]
        cos: [table, pairs]
        sin: [table, pairs]
        out: [batch, rows, heads, head_dim], written
        lengths: [sequences]
        ends: [sequences]
        """
        return self._call(OPS["rope"], [x, positions, factors, cos, sin, out, lengths, ends], [position, rotary_dim, base, position_scale, interleaved, same_position], options)

    def kv_store(
        self,
        keys: TensorLike,
        values: TensorLike,
        *,
        positions: TensorLike | None = None,
        key_cache: TensorLike,
        value_cache: TensorLike,
        lengths: TensorLike | None = None,
        ends: TensorLike | None = None,
        page_table: TensorLike | None = None,
        position: int = 0,
        key_scale: float = 1,
        value_scale: float = 1,
        **options: Unpack[Options],
    ) -> Any:
        """cache[(position + row) mod capacity] = new[row], for keys and for values

        keys: [batch, rows, kv_heads, head_dim]
        values: [batch, rows, kv_heads, value_dim]
        positions: [batch]
        key_cache: [batch, capacity, kv_heads, head_dim], written
        value_cache: [batch, capacity, kv_heads, value_dim], written
        lengths: [sequences]
        ends: [sequences]
        page_table: [sequences, most_pages]
        """
        return self._call(OPS["kv_store"], [keys, values, positions, key_cache, value_cache, lengths, ends, page_table], [position, key_scale, value_scale], options)

    def attention(
        self,
        q: TensorLike,
        key_cache: TensorLike,
        value_cache: TensorLike,
        *,
        new_keys: TensorLike | None = None,
        new_values: TensorLike | None = None,
        positions: TensorLike | None = None,
        mask: TensorLike | None = None,
        out: TensorLike | None = None,
        sinks: TensorLike | None = None,
        lse: TensorLike | None = None,
        lengths: TensorLike | None = None,
        ends: TensorLike | None = None,
        page_table: TensorLike | None = None,
        position: int = 0,
        window: int = 0,
        scale: float = 0,
        softcap: float = 0,
        causal: bool = False,
        mostly_short: bool = False,
        max_capacity: int = 0,
        key_scale: float = 1,
        value_scale: float = 1,
        **options: Unpack[Options],
    ) -> Any:
        """out = softmax(softcap(scale × q · keys)) · values, over the keys that each row sees

        q: [batch, rows, heads, head_dim]
        key_cache: [batch, capacity, kv_heads, head_dim]
        value_cache: [batch, capacity, kv_heads, value_dim]
        new_keys: [batch, rows, kv_heads, head_dim]
        new_values: [batch, rows, kv_heads, value_dim]
        positions: [batch]
        mask: [batch, rows, rows]
        out: [batch, rows, heads, value_dim], written
        sinks: [heads]
        lse: [batch, rows, heads], written
        lengths: [sequences]
        ends: [sequences]
        page_table: [sequences, most_pages]
        """
        return self._call(OPS["attention"], [q, key_cache, value_cache, new_keys, new_values, positions, mask, out, sinks, lse, lengths, ends, page_table], [position, window, scale, softcap, causal, mostly_short, max_capacity, key_scale, value_scale], options)

    def sample(
        self,
        logits: TensorLike,
        *,
        uniform: TensorLike | None = None,
        token: TensorLike | None = None,
        ids: TensorLike | None = None,
        probabilities: TensorLike | None = None,
        settings: TensorLike | None = None,
        seeds: TensorLike | None = None,
        positions: TensorLike | None = None,
        not_finite: TensorLike | None = None,
        logprob: TensorLike | None = None,
        top_ids: TensorLike | None = None,
        top_logprobs: TensorLike | None = None,
        k: int = 0,
        temperature: float = 0,
        top_p: float = 0,
        min_p: float = 0,
        u: float = 0,
        **options: Unpack[Options],
    ) -> Any:
        """token = a draw from softmax(logits / temperature), after top-k, top-p and min-p

        logits: [batch, vocab]
        uniform: [batch]
        token: [batch], written
        ids: [batch, ranks], written
        probabilities: [batch, ranks], written
        settings: [batch, fields]
        seeds: [batch, halves]
        positions: [batch]
        not_finite: [batch], written
        logprob: [batch], written
        top_ids: [batch, top], written
        top_logprobs: [batch, top], written
        """
        return self._call(OPS["sample"], [logits, uniform, token, ids, probabilities, settings, seeds, positions, not_finite, logprob, top_ids, top_logprobs], [k, temperature, top_p, min_p, u], options)

    def rope_store(
        self,
        q: TensorLike,
        *,
        keys: TensorLike | None = None,
        values: TensorLike | None = None,
        positions: TensorLike | None = None,
        key_cache: TensorLike | None = None,
        value_cache: TensorLike | None = None,
        q_norm: TensorLike | None = None,
        key_norm: TensorLike | None = None,
        factors: TensorLike | None = None,
        out: TensorLike | None = None,
        value_norm: TensorLike | None = None,
        lengths: TensorLike | None = None,
        ends: TensorLike | None = None,
        page_table: TensorLike | None = None,
        position: int = 0,
        key_scale: float = 1,
        value_scale: float = 1,
        rotary_dim: int = 0,
        base: float = 10000,
        position_scale: float = 1,
        interleaved: bool = False,
        norm_eps: float = 1e-06,
        **options: Unpack[Options],
    ) -> Any:
        """out = rope(rms_norm(q)); the caches get rope(rms_norm(keys)) and values

        keys: [batch, rows, kv_heads, head_dim]
        values: [batch, rows, kv_heads, value_dim]
        positions: [batch]
        key_cache: [batch, capacity, kv_heads, head_dim], written
        value_cache: [batch, capacity, kv_heads, value_dim], written
        q: [batch, rows, heads, head_dim]
        q_norm: [head_dim]
        key_norm: [head_dim]
        factors: [pairs]
        out: [batch, rows, heads, head_dim], written
        value_norm: [value_dim]
        lengths: [sequences]
        ends: [sequences]
        page_table: [sequences, most_pages]
        """
        return self._call(OPS["rope_store"], [keys, values, positions, key_cache, value_cache, q, q_norm, key_norm, factors, out, value_norm, lengths, ends, page_table], [position, key_scale, value_scale, rotary_dim, base, position_scale, interleaved, norm_eps], options)

    def penalize(
        self,
        logits: TensorLike,
        *,
        counts: TensorLike | None = None,
        recent: TensorLike | None = None,
        out: TensorLike | None = None,
        penalties: TensorLike | None = None,
        history: TensorLike | None = None,
        spans: TensorLike | None = None,
        repetition: float = 1,
        presence: float = 0,
        frequency: float = 0,
        **options: Unpack[Options],
    ) -> Any:
        """out = logits, less the penalties for tokens that the text already has

        logits: [batch, rows, dim]
        counts: [batch, dim]
        recent: [batch, tokens]
        out: [batch, rows, dim], written
        penalties: [batch, fields]
        history: [length]
        spans: [batch, fields]
        """
        return self._call(OPS["penalize"], [logits, counts, recent, out, penalties, history, spans], [repetition, presence, frequency], options)

    def causal_conv(
        self,
        x: TensorLike,
        weight: TensorLike,
        *,
        ends: TensorLike | None = None,
        read_slots: TensorLike | None = None,
        write_slots: TensorLike | None = None,
        row_slots: TensorLike | None = None,
        state: TensorLike,
        out: TensorLike | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """out[t] = SiLU(Σ weight[:, j] × x[t − (taps − 1) + j]), in each channel

        x: [rows, channels]
        ends: [sequences]
        read_slots: [sequences]
        write_slots: [sequences]
        row_slots: [rows]
        weight: [channels, taps]
        state: [slots, history, channels], written
        out: [rows, channels], written
        """
        return self._call(OPS["causal_conv"], [x, ends, read_slots, write_slots, row_slots, weight, state, out], [], options)

    def gated_norm(
        self,
        x: TensorLike,
        gate: TensorLike,
        *,
        weight: TensorLike | None = None,
        out: TensorLike | None = None,
        eps: float = 1e-06,
        **options: Unpack[Options],
    ) -> Any:
        """out = x / sqrt(mean(x²) + eps) × weight × SiLU(gate)

        x: [batch, rows, dim]
        gate: [batch, rows, dim]
        weight: [dim]
        out: [batch, rows, dim], written
        """
        return self._call(OPS["gated_norm"], [x, gate, weight, out], [eps], options)

    def delta_net(
        self,
        qkv: TensorLike,
        alpha: TensorLike,
        beta: TensorLike,
        decay_scale: TensorLike,
        decay_bias: TensorLike,
        *,
        ends: TensorLike | None = None,
        read_slots: TensorLike | None = None,
        write_slots: TensorLike | None = None,
        row_slots: TensorLike | None = None,
        conv_weight: TensorLike | None = None,
        conv_state: TensorLike | None = None,
        state: TensorLike,
        out: TensorLike | None = None,
        gate: TensorLike | None = None,
        norm_weight: TensorLike | None = None,
        tiled_heads: bool = False,
        norm_eps: float = 1e-06,
        **options: Unpack[Options],
    ) -> Any:
        """for each row: S = α S; S += β k (v − kᵀS); out = qᵀS / √key_dim

        qkv: [rows, channels]
        ends: [sequences]
        read_slots: [sequences]
        write_slots: [sequences]
        row_slots: [rows]
        conv_weight: [channels, taps]
        conv_state: [slots, history, channels], written
        alpha: [rows, heads]
        beta: [rows, heads]
        decay_scale: [heads]
        decay_bias: [heads]
        state: [slots, heads, key_dim, value_dim], written
        out: [rows, heads, value_dim], written
        gate: [rows, heads, value_dim]
        norm_weight: [value_dim]
        """
        return self._call(OPS["delta_net"], [qkv, ends, read_slots, write_slots, row_slots, conv_weight, conv_state, alpha, beta, decay_scale, decay_bias, state, out, gate, norm_weight], [tiled_heads, norm_eps], options)

    def experts(
        self,
        x: TensorLike,
        logits: TensorLike,
        w: TensorLike,
        down: TensorLike,
        *,
        out: TensorLike | None = None,
        bias: TensorLike | None = None,
        down_bias: TensorLike | None = None,
        choice_bias: TensorLike | None = None,
        scales: TensorLike | None = None,
        norm_weight: TensorLike | None = None,
        residual: TensorLike | None = None,
        shared: TensorLike | None = None,
        shared_logits: TensorLike | None = None,
        used: int = 1,
        scoring: Literal["softmax", "sigmoid"] = "softmax",
        renormalize: bool = False,
        scale: float = 1,
        activation: Literal["silu", "gelu", "gelu_erf", "sigmoid", "clamped"] = "silu",
        alpha: float = 1.702,
        limit: float = 7,
        norm_eps: float = 1e-06,
        **options: Unpack[Options],
    ) -> Any:
        """out = Σ weight × down(activation(gate(x)) × up(x)), over the experts that each row's logits choose

        x: [rows, dim]
        logits: [rows, experts]
        w: [experts, n, dim]
        down: [experts, dim, ffn]
        out: [rows, dim], written
        bias: [experts, n]
        down_bias: [experts, dim]
        choice_bias: [experts]
        scales: [experts]
        norm_weight: [dim]
        residual: [rows, dim]
        shared: [rows, dim]
        shared_logits: [rows]
        """
        return self._call(OPS["experts"], [x, logits, w, down, out, bias, down_bias, choice_bias, scales, norm_weight, residual, shared, shared_logits], [used, scoring, renormalize, scale, activation, alpha, limit, norm_eps], options)

    def quantize_rows(
        self,
        x: TensorLike,
        *,
        norm_weight: TensorLike | None = None,
        stored_scale: TensorLike | None = None,
        out: TensorLike | None = None,
        scales: TensorLike | None = None,
        norm_eps: float = 1e-06,
        **options: Unpack[Options],
    ) -> Any:
        """out = x / scale in f8_e4m3, with a norm before; scale = max|x| / 448, or as stored

        x: [batch, rows, dim]
        norm_weight: [dim]
        stored_scale: [1]
        out: [batch, rows, dim], written
        scales: [batch, rows, dim / 128 or 1], written
        """
        return self._call(OPS["quantize_rows"], [x, norm_weight, stored_scale, out, scales], [norm_eps], options)
