import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def generate_input(rows, columns, seed):
    generator = torch.Generator(DEVICE).manual_seed(seed)
    x = torch.randn(rows, columns, device=DEVICE, generator=generator)
    return x, torch.empty(rows, device=DEVICE)


def ref_kernel(data):
    x, _ = data
    return x.mean(1)


def check_implementation(data, output):
    is_close = torch.allclose(output, ref_kernel(data), rtol=1e-3, atol=1e-3)
    return is_close, "" if is_close else "the means are not within 1e-3"
