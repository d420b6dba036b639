import pytest

import assay

torch = pytest.importorskip("torch")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    return assay.Device(request.param)


@pytest.fixture(scope="module")
def cuda():
    return assay.Device("cuda")


def test_bf16_with_strides_and_offsets(device):
    with torch.device(device.info.backend):
        x = torch.randn(5, 80).bfloat16()[1:, 8:72]
        w, whole = torch.randn(64, 24).bfloat16().T, torch.zeros(4, 30)
    device.matmul(x, w, out=whole[:, 3:27])
    expected = torch.nn.functional.pad(x.double() @ w.double().T, (3, 3))
    torch.testing.assert_close(whole.double(), expected, atol=1e-4, rtol=0)


def test_attention_with_the_heads_outermost(device):
    with torch.device(device.info.backend):
        q, k, v = torch.randn(1, 4, 6, 64), torch.randn(1, 2, 6, 64), torch.randn(1, 2, 6, 64)
    out = torch.empty_like(q)
    views = [each.transpose(1, 2) for each in (q, k, v, out)]
    device.attention(*views[:3], out=views[3], causal=True)
    attend = torch.nn.functional.scaled_dot_product_attention
    expected = attend(q, k, v, is_causal=True, enable_gqa=True)
    torch.testing.assert_close(out, expected, atol=1e-4, rtol=0)


def test_packed_weights_beside_tensors(device):
    w = assay.quantize(torch.randn(32, 128).numpy(), "q4_0")
    x, out = (torch.randn(3, size, device=device.info.backend) for size in (128, 32))
    stored = torch.frombuffer(bytearray(w.tobytes()), dtype=torch.uint8).to(x.device)
    for source in (w, assay.view(stored, "q4_0", w.shape)):
        device.matmul(x, device.pack(source), out=out.zero_())
        expected = x.cpu() @ torch.from_numpy(w.numpy()).T
        torch.testing.assert_close(out.cpu(), expected, atol=1e-4, rtol=0)


def test_parameters_are_taken_only_while_gradients_are_off(device):
    norm = torch.nn.RMSNorm(16, eps=1e-6, device=device.info.backend)
    x, out = torch.randn(2, 3, 16, device=device.info.backend)
    with pytest.raises(assay.ArgumentError, match=r"weight: .*gradient"):
        device.rms_norm(x, weight=norm.weight, out=out)
    with torch.no_grad():
        device.rms_norm(x, weight=norm.weight, out=out)
        torch.testing.assert_close(out, norm(x))


@needs_cuda
@pytest.mark.parametrize("is_default", [True, False])
def test_work_takes_its_turn_on_the_current_stream(cuda, is_default):
    x, doubled, out = torch.zeros(3, 4096, device="cuda")
    batch = cuda.batch()
    batch.add(doubled, x, out=out)
    torch.cuda.synchronize()
    stream = torch.cuda.default_stream() if is_default else torch.cuda.Stream()
    with torch.cuda.stream(stream):
        for value in (1, 2):  # the first round compiles
            torch.cuda._sleep(100_000_000)
            x.fill_(value)
            cuda.add(x, x, out=doubled)
            batch.submit()
            assert value == 1 or not stream.query()  # nothing waited
            assert (out == 3 * value).all()


@needs_cuda
def test_a_chosen_stream_waits_for_the_producer(cuda):
    x, out = torch.zeros(2, 4096, device="cuda")
    stream = torch.cuda.Stream()
    with cuda.use_stream(stream.cuda_stream):
        for value in (1, 2):
            torch.cuda._sleep(100_000_000)
            cuda.copy(x.fill_(value), out=out)
            stream.synchronize()
            assert (out == value).all()


@needs_cuda
def test_host_tensors_are_refused(cuda):
    with pytest.raises(assay.ArgumentError, match="x: it is on cpu:0, not cuda:0"):
        cuda.copy(torch.zeros(4), out=torch.zeros(4, device="cuda"))


@needs_cuda
def test_a_batch_joins_a_graph_that_is_being_captured(cuda):
    x, h, out = torch.zeros(3, 64, device="cuda")
    batch = cuda.batch()
    batch.add(x, x, out=h)
    batch.add(h, x, out=out)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x += 1
        batch.submit()
    del batch
    for value in (1, 2):
        graph.replay()
        assert (out == 3 * value).all()


@needs_cuda
def test_an_op_joins_a_graph_that_is_being_captured(cuda):
    table, ids = torch.randn(9, 64, device="cuda"), torch.zeros(2, dtype=torch.int32, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = torch.empty(2, 64, device="cuda")
        cuda.embedding(table, ids + 1, out=out)  # it allocates a flag for ids out of range
    for token in (3, 5):
        ids.fill_(token)
        graph.replay()
        assert (out == table[token + 1]).all()
