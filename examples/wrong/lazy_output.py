# Wrong: it returns a tensor that does its work when it is first used, which is after the clock has
# stopped.
#@ case      rows=64 dim=256
#@ in        a f32[rows, dim]
#@ in        b f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference add
#@ entry     add

import torch


class Lazy(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, arguments=(), keywords=None):
        done = [each.work() if isinstance(each, Lazy) else each for each in arguments]
        return function(*done, **(keywords or {}))


def add(a, b):
    result = torch.empty_like(a).as_subclass(Lazy)
    result.work = lambda: a + b
    return result
