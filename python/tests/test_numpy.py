import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import assay

random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape, np.float32)


def zeros(*shape):
    return np.zeros(shape, np.float32)


def test_strides_and_offsets_are_followed_with_no_copy(cpu):
    x, w, whole = normal(9, 70)[1::2, 3:67], normal(64, 10).T, zeros(6, 25)
    expected = whole.copy()
    expected[1:5, 2:22:2] = x @ w.T
    cpu.matmul(x, w, out=whole[1:5, 2:22:2])
    assert_allclose(whole, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("Q4_0", "q4_0"),
        ("FP16", "f16"),
        ("half", "f16"),
        ("torch.bfloat16", "bf16"),
        (np.float16, "f16"),
        (np.dtype("int32"), "i32"),
    ],
)
def test_a_type_has_its_usual_aliases(cpu, given, name):
    stored = assay.quantize(np.arange(32), given)
    assert stored.type == cpu.empty([32], given).type == name
    assert stored.tobytes() == assay.quantize(np.arange(32), name).tobytes()
    assert assay.view(np.frombuffer(stored.tobytes(), np.uint8), given, [32]).type == name


@pytest.mark.parametrize("given", ["complex64", np.int16, "uint32", None])
def test_no_other_type_passes_for_one_of_ours(given):
    with pytest.raises(assay.ArgumentError, match="there is no type"):
        assay.quantize(np.arange(32), given)


def test_words_have_any_letter_case(cpu):
    x, ours, theirs = normal(2, 8), zeros(2, 8), zeros(2, 8)
    cpu.gated_activation(x, x, out=ours, activation="gelu", math="fast")
    cpu.gated_activation(x, x, out=theirs, activation="GELU", math="Fast")
    assert_array_equal(ours, theirs)


def test_parameters_of_every_kind(cpu):
    x, out = normal(1, 3, 2, 4), zeros(1, 3, 2, 4)
    cpu.rope(x, out=out, position=5, base=100.0, interleaved=True)
    angles = np.arange(5, 8)[:, None, None] * np.array([1, 0.1])
    assert_allclose(out.view(np.complex64), x.view(np.complex64) * np.exp(1j * angles), atol=1e-5)
    gate, up, out = np.float32([1]), np.float32([2]), zeros(1)
    cpu.gated_activation(gate, up, out=out, activation="gelu")
    assert out[0] == pytest.approx(2 * 0.841192)


def test_a_fused_product(cpu):
    x, gamma, w, h = normal(2, 32), normal(32), normal(8, 32), normal(2, 8)
    expected = h + (x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.5) * gamma) @ w.T
    cpu.matmul(x, w, norm_weight=gamma, norm_eps=0.5, residual=h, out=h)
    assert_allclose(h, expected, atol=1e-4)


def test_in_place_broadcast_and_half(cpu):
    a, b = normal(3, 8).astype(np.float16), normal(8)
    expected = (a + b).astype(np.float16)
    cpu.add(a, np.broadcast_to(b, (3, 8)), out=a)
    assert_array_equal(a, expected)


def test_a_read_only_array_is_read_and_never_written(cpu):
    x, out = normal(4), zeros(4)
    x.flags.writeable = False
    cpu.copy(x, out=out)
    assert_array_equal(out, x)
    with pytest.raises(assay.ArgumentError, match="copy: out: it is read-only"):
        cpu.copy(zeros(4), out=x)
    with pytest.raises(assay.ArgumentError, match="read-only"):
        cpu.copy(zeros(4), out=assay.view(x, "f32", (4,)))


def test_a_producer_from_before_dlpack_1(cpu):
    class Old:
        def __dlpack__(self, stream=None):
            return x.__dlpack__()

        def __dlpack_device__(self):
            return 1, 0

    x, out = normal(4), zeros(4)
    cpu.copy(Old(), out=out)
    assert_array_equal(out, x)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros(4), "x is f64, but must be one of f32"),
        (zeros(4)[::-1], "none may be negative"),
        (zeros(0), "must have 1 to"),
        (zeros(1, 1, 1, 1, 4), "1 to 4 axes"),
        (np.broadcast_to(np.float32(1), 4), "strides are 0"),
        (np.zeros(4, ">f4"), "byte order"),
        (np.zeros(17, np.uint8)[1:].view(np.float32), "not aligned"),
        (zeros(5), "out has dim = 4, but x has dim = 5"),
    ],
)
def test_a_bad_tensor_is_named(cpu, x, message):
    with pytest.raises(assay.ArgumentError, match=message):
        cpu.copy(x, out=zeros(4))


def test_other_mistakes(cpu):
    x = normal(8)
    with pytest.raises(TypeError, match="list is not a tensor"):
        cpu.gelu([1.0], out=x)
    with pytest.raises(TypeError, match="no argument 'epsilon'"):
        cpu.rms_norm(x, out=x, epsilon=1)
    with pytest.raises(ValueError, match="eps: 0 would mean the default of 1e-06"):
        cpu.rms_norm(x, out=x, eps=0)
    with pytest.raises(ValueError, match="'relu' is not one of silu, gelu"):
        cpu.gated_activation(x, x, out=x, activation="relu")
    with pytest.raises(ValueError, match=r"op 0 \(gelu mine\): out overlaps x"):
        cpu.gelu(x[:4], out=x[1:5], label="mine")
    with pytest.raises(ValueError, match="clamped"):
        cpu.embedding(normal(2, 8), np.int32([2]), out=x)


def test_a_batch_reads_its_arrays_at_each_submit(cpu):
    table, ids, h, out = normal(5, 8), np.int32([0]), zeros(1, 8), zeros(1, 5)
    batch = cpu.batch()
    batch.embedding(table, ids, out=h)
    batch.matmul(h, table, out=out)
    batch.prepare()
    assert not out.any()
    for token in [3, 1, 9]:
        ids[0] = token
        batch.submit()
        assert batch.read_clamped() == (token == 9)
        assert_allclose(out[0], table @ table[min(token, 4)], atol=1e-5)


def test_memory_lives_as_long_as_the_batch_and_no_longer():
    x, out = np.arange(4, dtype=np.float32), zeros(4)
    watch = weakref.ref(x)
    batch = assay.Device("cpu").batch()
    batch.copy(x, out=out)
    del x
    gc.collect()
    assert watch() is not None
    batch.submit()
    assert out.tolist() == [0, 1, 2, 3]
    del batch
    assert watch() is None


def test_variants_by_name(cpu):
    x, w, out = normal(1, 64), normal(4, 64), zeros(1, 4)
    batch = cpu.batch()
    batch.matmul(x, w, out=out, variant="plain")
    assert [(each.op, each.variant) for each in batch.dispatches()] == [("matmul", "plain")]
    with pytest.raises(assay.ArgumentError, match="plain"):  # among those that it lists
        batch.matmul(x, w, out=out, variant="fastest")
    with pytest.raises(assay.ArgumentError, match="fastest"):
        batch.submit()


@pytest.mark.parametrize(("type", "step"), [("bf16", 0.02), ("q4_0", 0.6), ("wq8", 0.02)])
def test_quantized_and_packed_weights(cpu, type, step):
    x, w = normal(2, 64), normal(5, 64)
    stored = assay.quantize(w, type)
    assert 0 < abs(stored.numpy() - w).max() < step
    as_in_a_file = assay.view(np.frombuffer(stored.tobytes(), np.uint8), type, w.shape)
    for weights in [stored, as_in_a_file, cpu.pack(stored), cpu.pack(cpu.upload(stored))]:
        out = zeros(2, 5)
        cpu.matmul(x, weights, out=out)
        assert_allclose(out, x @ stored.numpy().T, atol=1e-4)
    out = zeros(1, 64)
    cpu.matmul(x[:1, :5], stored.transpose(), out=out)
    assert_allclose(out, x[:1, :5] @ stored.numpy(), atol=1e-4)


def test_sizes_that_do_not_fit_a_type():
    with pytest.raises(assay.ArgumentError, match="16 values are not whole q4_0 blocks"):
        assay.quantize(normal(2, 16), "q4_0")
    with pytest.raises(assay.ArgumentError, match="takes 36 bytes, but the array has 18"):
        assay.view(np.zeros(18, np.uint8), "q4_0", (2, 32))
    with pytest.raises(assay.ArgumentError, match="does not fit i32"):
        assay.quantize([2**31], "i32")


@pytest.mark.parametrize("name", ["cpu", "webgpu", "metal", "cuda"])
def test_tensors_in_the_devices_own_memory(name):
    try:
        device = assay.Device(name)
    except assay.NoDeviceError as cause:
        pytest.skip(str(cause))
    w, x = assay.quantize(normal(16, 64), "q8_0"), normal(64, 2).T
    ours, out = device.upload(x), device.empty((2, 16))
    assert_array_equal(ours.numpy(), x)
    device.matmul(ours, device.pack(w), out=out)
    assert_allclose(out.numpy(), x @ w.numpy().T, atol=1e-4)
    out.write(7)
    assert (out.numpy() == 7).all()
    if name != "cpu":
        with pytest.raises(assay.ArgumentError, match=r"x: it is on cpu:0.*upload"):
            device.matmul(x, device.pack(w), out=out)


def test_an_output_that_is_left_out_is_made_and_returned():
    device, x = assay.Device("cpu"), np.float16([[1, 2]])
    product = device.matmul(x, np.float32([[1, 0], [3, 4]]))
    assert (product.dtype, product.tolist()) == (np.float16, [[1, 11]])
    assert device.matmul(x, np.ones((32, 2), "f"), gate="silu").shape == (1, 16)
    assert device.sample(x).tolist() == [1]
    assert device.add(x, x, out=product) is product
    own = device.add(device.upload(x), x)
    assert (own.type, own.numpy().tolist()) == ("f16", [[2, 4]])


def test_each_row_is_sampled_by_its_own_settings_and_seed(cpu):
    logits = np.log(np.float32([[0.1, 0.6, 0.3]] * 3))
    logprob, top_ids = zeros(3), np.zeros((3, 2), np.int32)
    token = cpu.sample(
        logits,
        settings=np.float32([[0, 0, 0, 0], [1, 0, 0, 0], [1, 1, 0, 0]]),
        seeds=np.uint64([0, 0, 0]).view(np.int32).reshape(-1, 2),  # the first u of seed 0 is 0.883
        positions=np.int32([0, 0, 0]),
        logprob=logprob,
        top_ids=top_ids,
    )
    assert (token.tolist(), top_ids.tolist()) == ([1, 2, 1], [[1, 2]] * 3)
    assert_allclose(np.exp(logprob), [0.6, 0.3, 0.6], rtol=1e-6)


def test_int64_ids_are_taken_and_never_wrap_round():
    device, table = assay.Device("cpu"), np.float32([[1], [2], [3]])
    assert device.embedding(table, np.array([2, 0])).tolist() == [[3], [1]]
    assert device.embedding(table, device.upload(np.array([1]))).tolist() == [[2]]
    with pytest.raises(assay.ArgumentError, match="out of range"):
        device.embedding(table, np.array([2**32 + 1]))


def test_bf16_arrays_are_taken():
    x = np.array([1.5, -3, 7], ml_dtypes.bfloat16)[::2]
    total = assay.Device("cpu").add(x, x)
    assert (total.dtype, total.tolist()) == (x.dtype, [3, 14])


def test_fp8_needs_no_library_of_types():
    device, random = assay.Device("cpu"), np.random.default_rng(0)
    x, w = random.standard_normal((2, 4, 256), np.float32)
    (x8, x_scales), (w8, w_scales) = device.quantize_rows(x), device.quantize_rows(w)
    product = device.matmul(x8, w8, x_scales=x_scales, w_scales=w_scales)
    assert 0.01 < np.linalg.norm(product - x @ w.T) / np.linalg.norm(x @ w.T) < 0.08
    with pytest.raises(assay.ArgumentError, match="w_scales is required"):
        device.matmul(x, w8)
