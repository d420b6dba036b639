#@ case      rows=512 kv_heads=8 head_dim=128
#@ in        keys f32[rows, kv_heads, head_dim]
#@ in        values f32[rows, kv_heads, head_dim]
#@ inout     key_cache f32[rows, kv_heads, head_dim]
#@ inout     value_cache f32[rows, kv_heads, head_dim]
#@ reference kv_store

import torch


def kv_store(keys: torch.Tensor, values, key_cache, value_cache):
    key_cache.copy_(keys)
    value_cache.copy_(values)
