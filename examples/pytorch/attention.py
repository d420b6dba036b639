# Causal attention with the heads outermost, as PyTorch has them; by cuDNN where that takes it.
#@ case      rows=4096 ctx=4096 heads=32 kv_heads=8 head_dim=128 type=f16
#@ case      rows=1 ctx=32768 heads=32 kv_heads=8 head_dim=128 type=f16
#@ require   rows == 1 or rows == ctx
#@ in        q type[1, heads, rows, head_dim]
#@ in        k type[1, kv_heads, ctx, head_dim]
#@ in        v type[1, kv_heads, ctx, head_dim]
#@ out       y type[1, heads, rows, head_dim]
#@ reference attention q=q.axes(0, 2, 1, 3) key_cache=k.axes(0, 2, 1, 3) value_cache=v.axes(0, 2, 1, 3) out=y.axes(0, 2, 1, 3) causal=1
#@ math      fast

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

ORDER = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]


def attention(q, k, v, rows):
    with sdpa_kernel(ORDER, set_priority=True):
        return torch.nn.functional.scaled_dot_product_attention(
            q, k, v, is_causal=rows > 1, enable_gqa=True
        )
