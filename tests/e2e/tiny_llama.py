"""Writes a Llama with random weights for llama.cpp. Usage: tiny_llama.py FILE [WIDTH LAYERS]"""

import sys

import gguf
import numpy


def write(path, width=64, layers=2):
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(2048)
    writer.add_embedding_length(width)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(2 * width)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types([2, 3, 3] + [6] * 256)
    chance = numpy.random.default_rng(0)
    square, wide = (width, width), (2 * width, width)
    parts = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), square)
    parts |= {
        "attn_norm": (width,),
        "ffn_norm": (width,),
        "ffn_gate": wide,
        "ffn_up": wide,
        "ffn_down": wide[::-1],
    }
    shapes = {f"blk.{layer}.{name}": shape for layer in range(layers) for name, shape in parts.items()}
    shapes |= {"token_embd": (len(tokens), width), "output_norm": (width,), "output": (len(tokens), width)}
    for name, shape in shapes.items():
        weights = chance.standard_normal(shape, "float32")
        if name == "output":
            # It says only letters, and so never stops.
            weights[: 3 + ord("a")] = weights[4 + ord("z") :] = 0
        writer.add_tensor(f"{name}.weight", weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    write(sys.argv[1], *map(int, sys.argv[2:]))
