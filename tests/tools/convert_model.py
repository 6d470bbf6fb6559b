"""Downloads a SmolLM2 model and writes it as GGUF for llama.cpp: convert_model.py NAME OUT."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Weights = NDArray[np.float32]


def fetch(model: str, file: str) -> bytes:
    return Path(hf_hub_download(model, file)).read_bytes()


def describe_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def describe_tokenizer(writer: gguf.GGUFWriter, model: str) -> None:
    tokenizer = json.loads(fetch(model, "tokenizer.json"))
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.__getitem__)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.NORMAL}
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds[token in special] for token in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_add_bos_token(False)
    settings = json.loads(fetch(model, "tokenizer_config.json"))
    writer.add_chat_template(settings["chat_template"])


def widen(tensor: dict[str, Any]) -> Weights:
    """A bfloat16 is the upper half of a float32."""
    if tensor["dtype"] != "BF16":
        sys.exit(f"expected BF16 weights, found {tensor['dtype']}")
    bits = np.frombuffer(tensor["data"], dtype="<u2").astype(np.uint32) << 16
    return bits.view(np.float32).reshape(tensor["shape"])


def interleave(weights: Weights, heads: int) -> Weights:
    """The source keeps a head's rotary pairs in two halves; llama.cpp wants them adjacent."""
    rows = np.arange(len(weights)).reshape(heads, 2, -1)
    return weights.take(rows.transpose(0, 2, 1).ravel(), axis=0)


def convert(model: str, out: Path) -> None:
    config = json.loads(fetch(model, "config.json"))
    writer = gguf.GGUFWriter(out, "llama")
    describe_shape(writer, config)
    describe_tokenizer(writer, model)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {
        "q_proj": config["num_attention_heads"],
        "k_proj": config["num_key_value_heads"],
    }
    # safetensors leaves this function without annotations.
    deserialize: Callable[[bytes], Any] = safetensors.deserialize
    tensors = dict(deserialize(fetch(model, "model.safetensors")))
    for source in sorted(tensors):
        name = names.get_name(source, try_suffixes=[".weight"])
        if name is None:
            sys.exit(f"llama.cpp has no name for the tensor {source}")
        weights = widen(tensors.pop(source))
        if heads := rotated.get(source.split(".")[-2]):
            weights = interleave(weights, heads)
        # llama.cpp takes matrices at half precision, but not the norms' vectors.
        writer.add_tensor(
            name, weights.astype(np.float16 if weights.ndim > 1 else np.float32)
        )

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
