#@ case      rows=512 vocab=8192 dim=1024
#@ in        table f32[vocab, dim]
#@ in        ids i32[rows] index(vocab)
#@ out       y f32[rows, dim]
#@ reference embedding

import torch


def embedding(table, ids):
    return torch.nn.functional.embedding(ids, table)
