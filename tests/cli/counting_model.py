"""A Hugging Face folder with a token for each byte, whose model goes round the alphabet."""

import array
import json
import struct

VOCAB, WIDTH = 256, 32
LETTERS = range(ord("a"), ord("z") + 1)


def matrix(rows, ones=()):
    values = array.array("f", bytes(4 * rows * WIDTH))
    for row, column in ones:
        values[row * WIDTH + column] = 1
    return [rows, WIDTH], values.tobytes()


def write_safetensors(path, tensors):
    header, data = {}, b""
    for name, (shape, values) in tensors.items():
        offsets = [len(data), len(data) + len(values)]
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += values
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def tensors():
    """The layer adds nothing. Whatever is no letter counts as z."""
    places = [(byte, LETTERS.index(byte) if byte in LETTERS else 25) for byte in range(VOCAB)]
    following = [(byte, (place - 1) % 26) for place, byte in enumerate(LETTERS)]
    named = {"model.embed_tokens": matrix(VOCAB, places), "lm_head": matrix(VOCAB, following)}
    layer = "model.layers.0."
    for name in ["model.norm", layer + "input_layernorm", layer + "post_attention_layernorm"]:
        named[name] = [WIDTH], array.array("f", [1] * WIDTH).tobytes()
    named |= {f"{layer}self_attn.{name}_proj": matrix(WIDTH) for name in "qkvo"}
    named |= {f"{layer}mlp.{name}_proj": matrix(WIDTH) for name in ["gate", "up", "down"]}
    return {name + ".weight": tensor for name, tensor in named.items()}


def write_model(folder, template="{{ messages[-1].content }}"):
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(VOCAB) if byte not in visible]
    vocab = {chr(b if b in visible else 256 + others.index(b)): b for b in range(VOCAB)}
    level = {"type": "ByteLevel", "add_prefix_space": False}
    model = {"type": "BPE", "vocab": vocab, "merges": []}
    files = {
        "tokenizer.json": {"pre_tokenizer": level, "decoder": level, "model": model},
        "tokenizer_config.json": {"chat_template": template},
        "config.json": {
            "model_type": "llama",
            "vocab_size": VOCAB,
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "max_position_embeddings": 65536,
            "tie_word_embeddings": False,
        },
    }
    for name, contents in files.items():
        (folder / name).write_text(json.dumps(contents))
    write_safetensors(folder / "model.safetensors", tensors())
