"""Other names for the types. `make generate` writes this from src/formats/names.c."""

ALIASES = {
    "float32": "f32",
    "fp32": "f32",
    "float": "f32",
    "single": "f32",
    "float16": "f16",
    "fp16": "f16",
    "half": "f16",
    "__half": "f16",
    "bfloat16": "bf16",
    "bfloat": "bf16",
    "nv_bfloat16": "bf16",
    "__nv_bfloat16": "bf16",
    "int32": "i32",
    "int32_t": "i32",
    "int": "i32",
    "u32": "u32",
    "uint32": "u32",
    "uint32_t": "u32",
    "uint": "u32",
}

PREFIXES = (
    "torch.",
    "numpy.",
    "np.",
    "jnp.",
    "tl.",
    "mx.",
    "ggml_type_",
)
