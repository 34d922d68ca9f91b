"""The default model behind a real llama-server, which `make slow` installs."""

import contextlib
import json
import shutil
import subprocess
import urllib.request

import gguf
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.stand_ins import ROOT, free_port, wait_for
from ulmus.models import DEFAULT


def write_gguf(name, path):
    network, words = AutoModelForCausalLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    config, file = network.config, gguf.GGUFWriter(path, "llama")
    file.add_context_length(config.max_position_embeddings)
    file.add_embedding_length(config.hidden_size)
    file.add_block_count(config.num_hidden_layers)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    file.add_layer_norm_rms_eps(config.rms_norm_eps)
    file.add_rope_freq_base(config.rope_parameters["rope_theta"])

    tokens = words.convert_ids_to_tokens(range(config.vocab_size))
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("smollm")
    file.add_token_list(tokens)
    file.add_token_types([3 if id in words.added_tokens_decoder else 1 for id in range(len(tokens))])
    file.add_token_merges(
        [" ".join(pair) for pair in json.loads(words.backend_tokenizer.to_str())["model"]["merges"]]
    )
    file.add_bos_token_id(words.bos_token_id)
    file.add_eos_token_id(words.eos_token_id)
    file.add_add_bos_token(False)
    file.add_chat_template(words.chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, parameter in network.named_parameters():
        weights, kind = (
            parameter.detach().float().numpy(),
            gguf.GGMLQuantizationType["Q8_0" if parameter.ndim > 1 else "F32"],
        )
        if (
            "q_proj" in key or "k_proj" in key
        ):  # llama.cpp rotates neighbours, and transformers the two halves
            weights = weights.reshape(-1, 2, config.head_dim // 2, config.hidden_size).swapaxes(1, 2)
        packed = gguf.quantize(weights.reshape(parameter.shape), kind)
        file.add_tensor(names.get_name(key, [".weight"]), packed, raw_dtype=kind)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


@contextlib.contextmanager
def serving(folder, *flags):
    """Gives the server's address."""
    write_gguf(DEFAULT.removeprefix("hf:"), folder / "model.gguf")
    port = free_port()
    program = shutil.which("llama-server") or ROOT / ".venv/llama/bin/llama-server"
    command = [program, "--model", folder / "model.gguf", "--host", "127.0.0.1", "--port", str(port), *flags]

    def ready():
        assert server.poll() is None, (folder / "log").read_text()
        with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
            return True
        return False

    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            wait_for(ready)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()
