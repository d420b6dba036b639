import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import assay

torch = pytest.importorskip("torch")
ops, functional = torch.ops.assay, torch.nn.functional
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")
PROJECT = Path(__file__).parents[2]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def place(request):
    with torch.device(request.param):
        yield request.param


def run_python(*arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(assay.__file__).parents[1])}
    command = [sys.executable, *arguments]
    finished = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=200)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.mark.parametrize("op", assay.OPS.values(), ids=assay.OPS)
def test_every_op_has_a_true_schema_and_fake(op, tmp_path):
    """On the inputs of the op's first case, as the command dumps them."""
    command = [assay._library.find_library().with_name("assay"), "check", f"{op.name}/plain"]
    options = ["--quick", "--shard", "1/1024", "--device", "cpu", "--dump", tmp_path, "--json", "-"]
    document = subprocess.run([*command, *options], capture_output=True, check=True).stdout
    case = json.loads(document)["results"][0]["case"]
    given = {}
    for each in op.parameters:
        if case.get(each.name):
            given[each.name] = {"f": float, "q": int, "?": bool, "i": str}[each.code](
                case[each.name]
            )
    dumped = {path.stem: torch.from_numpy(np.load(path)) for path in tmp_path.rglob("*.npy")}
    for each in op.operands:
        if each.name in dumped and not each.is_result:
            given[each.name] = (
                dumped[each.name].long() if each.usual_type == "i32" else dumped[each.name]
            )
    operator = getattr(ops, op.name).default
    torch.library.opcheck(operator, (), given, test_utils=("test_schema", "test_faketensor"))
    results = torch.utils._pytree.tree_leaves(operator(**given))
    for result, got in zip([each for each in op.operands if each.is_result], results, strict=False):
        assert got.shape == dumped[f"{result.name}.got"].shape


def step(ids, table, norm, w, key_cache, value_cache, mask, position: int):
    """It has an op that returns, one that only updates, and one with `out`."""
    x = ops.embedding(table, ids)
    q = ops.matmul(ops.rms_norm(x, norm), w, gate="silu").view(1, -1, 2, 32)
    ops.kv_store(q, ops.add(q, q), key_cache, value_cache, position=position)
    attended = ops.attention(q, key_cache, value_cache, mask=mask, position=position)
    out = torch.empty_like(x)
    ops.add(x, attended.flatten(-2), out=out)
    return ops.gelu(out)


def step_inputs(rows):
    caches = torch.zeros(2, 1, 16, 2, 32)
    mask = torch.ones(1, rows, rows, dtype=torch.bool).tril()
    weights = torch.randn(9, 64), torch.randn(64), torch.randn(128, 64) / 8
    return [torch.randint(9, (1, rows)), *weights, caches[0].clone(), caches[1].clone(), mask]


def test_a_step_compiles_whole_and_updates_its_caches(place):
    compiled = torch.compile(step, fullgraph=True, dynamic=True)
    for rows, position in (3, 2), (5, 4):
        inputs = step_inputs(rows)
        copies = [each.clone() for each in inputs]
        torch.testing.assert_close(compiled(*inputs, position), step(*copies, position))
        torch.testing.assert_close(inputs, copies)
        assert inputs[4][0, position].any()


def test_the_methods_of_a_device_compile_too(place):
    device = assay.Device(place)

    def layer(x, w):
        y = torch.empty_like(x)
        device.rms_norm(x, out=y)
        return device.matmul(y, w) + 1

    x, w = torch.randn(3, 32), torch.randn(8, 32)
    expected = functional.rms_norm(x, [32], eps=1e-6) @ w.T + 1
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x, w), expected, atol=1e-4, rtol=0)
    packed = device.pack(w)  # which breaks the graph
    compiled = torch.compile(layer, backend="aot_eager")
    torch.testing.assert_close(compiled(x, packed), expected, atol=1e-4, rtol=0)


@needs_cuda
def test_a_step_replays_in_cuda_graphs():
    with torch.device("cuda"):
        inputs = step_inputs(3)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = step(*inputs, 0)
    for cache in inputs[4:6]:
        torch._dynamo.mark_static_address(cache)
    compiled = torch.compile(step, fullgraph=True, dynamic=False, mode="reduce-overhead")
    for token in range(4):
        inputs[0].fill_(token)
        graph.replay()
        expected = step(*inputs, 0)
        torch.testing.assert_close(out, expected)
        torch.testing.assert_close(compiled(*inputs, 0), expected)
    assert torch._dynamo.utils.counters["inductor"]["cudagraph_skips"] == 0


def test_a_bool_mask_hides_what_it_does_in_pytorch(place):
    q, k, v = torch.randn(3, 1, 4, 2, 64).bfloat16()
    mask = (torch.rand(4, 4) < 0.5) | torch.eye(4, dtype=torch.bool)
    heads_first = (each.transpose(1, 2).float() for each in (q, k, v))
    expected = functional.scaled_dot_product_attention(*heads_first, mask).transpose(1, 2)
    got = ops.attention(q, k, v, mask=mask)
    torch.testing.assert_close(got, expected.bfloat16(), atol=0.03, rtol=0)


def test_a_batch_sees_int64_ids_as_they_are_at_each_submit(place):
    table, ids = torch.randn(9, 8), torch.zeros(2, dtype=torch.int64)
    batch = assay.Device(place).batch()
    out = batch.embedding(table, ids)
    for token in 3, 2**32 + 1:  # the second must not wrap round to 1
        ids.fill_(token)
        batch.submit()
        assert (out == table[min(token, 8)]).all()
        assert batch.read_clamped() == (token > 8)


def test_quantized_weights_are_bytes_beside_their_type(place):
    w, x = assay.quantize(torch.randn(8, 64).bfloat16().cpu(), "q4_0"), torch.randn(3, 64)
    stored = torch.frombuffer(bytearray(w.tobytes()), dtype=torch.uint8).to(place).view(8, -1)
    expected = x @ torch.from_numpy(w.numpy()).to(place).T
    torch.testing.assert_close(ops.matmul(x, stored, w_type="q4_0"), expected, atol=1e-4, rtol=0)


def test_leading_axes_are_kept_and_must_agree():
    x = torch.randn(2, 3, 4, 8)
    torch.testing.assert_close(ops.add(x, x[0, 0]), x + x[0, 0])
    assert ops.softmax(x[:0]).shape == (0, 3, 4, 8)
    with pytest.raises(assay.ArgumentError, match=r"b begins with the axes \[3, 2\]"):
        ops.add(x, x.transpose(0, 1))


def test_a_gradient_is_refused_and_not_lost():
    y = ops.gelu(torch.randn(4, requires_grad=True))
    with pytest.raises(RuntimeError, match="no gradients"):
        y.sum().backward()


def test_the_ops_are_there_if_pytorch_is_imported_later():
    code = "import assay, sys; assert 'torch' not in sys.modules; import torch; torch.ops.assay.add"
    run_python("-c", code)


def test_a_layer_splits_across_two_processes():
    assert run_python(PROJECT / "examples" / "tensor_parallel.py").count("agrees") == 2


def test_fp8_is_quantized_and_multiplied_as_pytorch_would(place):
    torch.manual_seed(0)
    x, gamma, w = torch.randn(20, 256), torch.randn(256), torch.randn(48, 256)
    w, w_scales = w.to(torch.float8_e4m3fn), torch.rand(48, 1)

    def project(x):
        rounded, scales = ops.quantize_rows(x, gamma)
        return rounded, scales, ops.matmul(rounded, w, x_scales=scales, w_scales=w_scales)

    rounded, scales, product = torch.compile(project, fullgraph=True, backend="aot_eager")(x)
    normed = functional.rms_norm(x, (256,), gamma, 1e-6)
    torch.testing.assert_close(scales, normed.abs().amax(-1, keepdim=True) / 448)
    assert rounded.dtype == torch.float8_e4m3fn
    assert (rounded.float() != (normed / scales).to(rounded.dtype).float()).sum() <= 2  # near ties
    wanted = (rounded.double() * scales) @ (w.double() * w_scales).T
    torch.testing.assert_close(product, wanted.float(), rtol=1e-5, atol=1e-4)

    groups = torch.empty(20, 2)
    ops.quantize_rows(x, out=rounded, scales=groups)
    torch.testing.assert_close(groups, x.view(20, 2, 128).abs().amax(-1) / 448)


# One allocation each, and its keys and values as [pages, page, kv_heads, dim].
PAGED_LAYOUTS = {
    "vllm": ((2, 9, 16, 2, 64), lambda cache: cache.unbind(0)),
    "flashinfer_nhd": ((9, 2, 16, 2, 64), lambda cache: cache.unbind(1)),
    "flashinfer_hnd": ((9, 2, 2, 16, 64), lambda cache: cache.transpose(2, 3).unbind(1)),
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn], ids=str)
@pytest.mark.parametrize("layout", PAGED_LAYOUTS)
def test_an_engines_paged_cache_is_used_where_it_is(place, layout, dtype):
    shape, split = PAGED_LAYOUTS[layout]
    key_cache, value_cache = split(torch.full(shape, torch.nan).to(dtype))
    table = torch.tensor([[7, 2, 5], [0, 8, -1]], dtype=torch.int32)
    scale = 0.25 if dtype == torch.float8_e4m3fn else 1
    texts = [torch.randn(3, length, 4, 64).bfloat16() for length in (41, 18)]
    for chunks in ((0, 40), (0, 5)), ((40, 41), (5, 18)):
        q, k, v = torch.cat(
            [text[:, slice(*rows)] for text, rows in zip(texts, chunks, strict=True)], 1
        )
        starts = torch.tensor([0, *(end - begin for begin, end in chunks)]).cumsum(0).int()
        paging = {
            "lengths": torch.tensor([end for _, end in chunks], dtype=torch.int32),
            "ends": starts[1:],
            "page_table": table,
            "key_scale": scale,
            "value_scale": scale,
        }
        ops.kv_store(k[:, :2], v[:, :2], key_cache, value_cache, **paging)
        out = ops.attention(q, key_cache, value_cache, causal=True, math="fast", **paging)

    for index, (text, (begin, end)) in enumerate(zip(texts, chunks, strict=True)):
        held = [
            cache.double()[table[index]].flatten(0, 1)[:end] for cache in (key_cache, value_cache)
        ]
        for stored, given in zip(held, text[1:, :, :2], strict=True):
            assert torch.equal(stored, (given.float() / scale).to(dtype).double())
        heads = [each.transpose(0, 1) for each in (text[0].double(), *(x * scale for x in held))]
        expected = functional.scaled_dot_product_attention(*heads, is_causal=True, enable_gqa=True)
        got = out[starts[index] : starts[index + 1]].double()
        torch.testing.assert_close(got, expected.transpose(0, 1)[begin:], atol=0.02, rtol=0.01)
