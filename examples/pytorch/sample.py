# A tie goes to the lower token, which torch.topk does not promise.
#@ case      batch=1 vocab=262144 k=40
#@ in        logits f32[batch, vocab]
#@ in        uniform f32[batch]
#@ out       token i32[batch]
#@ reference sample k=k

import torch


def sample(logits, uniform, k):
    best, ids = torch.sort(logits, descending=True, stable=True)
    sums = best[:, :k].softmax(-1).cumsum(-1)
    return ids.gather(-1, torch.searchsorted(sums, uniform[:, None]).clamp(max=k - 1))
