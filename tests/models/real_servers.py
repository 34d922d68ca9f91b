"""The default model behind a real llama-server or Ollama, which `make slow` installs."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import urllib.request

import gguf
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.stand_ins import ROOT, free_port, wait_for
from ulmus.models import DEFAULT


def write_gguf(path, context, model=DEFAULT):
    name = model.removeprefix("hf:")
    network, words = AutoModelForCausalLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    config, file = network.config, gguf.GGUFWriter(path, "llama")
    file.add_context_length(context)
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
def llama_server(gguf_path, folder, *flags):
    """Gives the server's address. What it prints goes to the file `log` in the folder."""
    port = free_port()
    program = shutil.which("llama-server") or ROOT / ".venv/llama/bin/llama-server"
    command = [program, "--model", gguf_path, "--host", "127.0.0.1", "--port", str(port), "--threads", "1"]
    with _running([*command, *flags], folder, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1"


@contextlib.contextmanager
def ollama(gguf_path, folder, context):
    """Gives the host and port of a server that has the model as `smol`, with this context by default."""
    host, program = f"127.0.0.1:{free_port()}", ROOT / ".venv/ollama/bin/ollama"
    own = {"HOME": str(folder), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    (folder / "Modelfile").write_text(f"FROM {gguf_path}\nPARAMETER num_thread 1\n")
    with _running(
        [program, "serve"], folder, f"http://{host}", own | {"OLLAMA_CONTEXT_LENGTH": str(context)}
    ):
        subprocess.run([program, "create", "smol"], cwd=folder, env=own, check=True, capture_output=True)
        yield host


@contextlib.contextmanager
def _running(command, folder, health, environment=None):
    def ready():
        assert server.poll() is None, (folder / "log").read_text()
        with contextlib.suppress(OSError), urllib.request.urlopen(health):
            return True
        return False

    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=environment, process_group=0) as server,
    ):
        try:
            wait_for(ready)
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)  # Ollama runs the model in a child
