"""Layouts that `assay quantize` does not write, made by the gguf package from its files."""

import gguf
import numpy as np
import pytest
from conftest import BUILD
from test_quantize import MODELS, make_model, quantize, run


def logits_of(path, *options):
    out = path.with_name("logits.npy")
    run(BUILD / "assay", "run", path, "--device", "cpu", "-p", "Hi", "--logits", out, *options)
    return np.load(out)


def rewrite(path, family="qwen3", **splitting):
    reader = gguf.GGUFReader(path)
    writer = gguf.GGUFWriter(path.with_name("new.gguf"), family, **splitting)
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(key.replace("qwen3", family), field.contents(), *field.types)
    if family == "qwen3vl":
        writer.add_rope_dimension_sections([6, 5, 5, 0])
        writer.add_num_deepstack_layers(3)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return sorted(path.parent.glob("new*.gguf"))


@pytest.fixture
def model(folder_of, tmp_path):
    make_model(tmp_path / "model", folder_of("qwen3"), MODELS["qwen3"])
    return tmp_path / "model"


@pytest.mark.parametrize("has_small_first_part", [False, True])
def test_a_split_file_is_the_same_model(model, has_small_first_part):
    whole = quantize(model, "q8_0")
    parts = rewrite(whole, split_max_tensors=30, small_first_shard=has_small_first_part)
    assert len(parts) == 3 + has_small_first_part
    assert np.array_equal(logits_of(parts[0]), logits_of(whole))
    run(BUILD / "assay", "quantize", parts[0], whole.with_name("joined.gguf"), "q8_0")
    assert np.array_equal(logits_of(whole.with_name("joined.gguf")), logits_of(whole))
    with pytest.raises(AssertionError, match="name the first"):
        logits_of(parts[1])
    parts[2].replace(parts[1])
    with pytest.raises(AssertionError, match="is not the part that its name says"):
        logits_of(parts[0])
    parts[1].unlink()
    with pytest.raises(AssertionError, match=f"cannot open .*{parts[1].name}"):
        logits_of(parts[0])


def test_the_text_of_qwen3_vl_is_qwen3(model):
    plain = quantize(model, "f32")
    assert np.array_equal(logits_of(*rewrite(plain, "qwen3vl")), logits_of(plain))


@pytest.mark.parametrize("type", ["f16", "bf16", "q6_k", "q5_k", "q5_1", "q5_0", "q4_k", "q4_1"])
def test_converting_while_loading_gives_what_a_file_gives(model, type):
    assert np.array_equal(logits_of(model, "--quantize", type), logits_of(quantize(model, type)))
