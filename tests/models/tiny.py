"""Tiny random networks of real architectures, with a tokenizer made on the spot."""

import copy
import functools
from dataclasses import replace

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from ulmus.core.model import Request
from ulmus.domains.sodarace.programs import EXAMPLES, SEEDS
from ulmus.models.embedded.hardware import cpu
from ulmus.models.embedded.model import EmbeddedModel

HARDWARE = replace(cpu(torch.float32), block=16, memory=2**23)
USUAL = "qwen3"  # its runner compiles nothing. See the fixture `each_runner`
_COMMON = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.15}
_LLAMA = {"intermediate_size": 96, "num_key_value_heads": 2, "head_dim": 32}

# Each with the runner that it should get.
ARCHITECTURES = {
    "llama": ("NativeRunner", _LLAMA),
    "llama+odd-heads": ("NativeRunner", _LLAMA | {"hidden_size": 96, "num_attention_heads": 6}),
    "llama+yarn": ("NativeRunner", _LLAMA | {"rope_parameters": {"rope_type": "yarn", "factor": 4.0}}),
    "llama+least": ("NativeRunner", _LLAMA | {"hidden_size": 32, "num_hidden_layers": 1}),
    "qwen2": ("NativeRunner", _LLAMA),
    "mistral": ("NativeRunner", _LLAMA | {"sliding_window": None}),
    "llama+biases": ("TorchRunner", _LLAMA | {"attention_bias": True}),
    "mistral+window": ("TorchRunner", _LLAMA | {"sliding_window": 20}),
    "qwen2+window": (
        "TorchRunner",
        _LLAMA | {"use_sliding_window": True, "sliding_window": 20, "max_window_layers": 1},
    ),
    "qwen3": ("TorchRunner", _LLAMA),
    "gemma": ("TorchRunner", _LLAMA),
    "gemma3_text": ("TorchRunner", _LLAMA | {"sliding_window": 20}),
    "phi": ("TorchRunner", {"intermediate_size": 96}),
    "phi3": ("TorchRunner", {"intermediate_size": 96}),
    "olmo2": ("TorchRunner", _LLAMA),
    "gpt2": ("TorchRunner", {}),
    "gpt_neox": ("TorchRunner", {"intermediate_size": 96}),
    "codegen": ("NoneType", {"rotary_dim": 8}),
    "gemma2": ("NoneType", _LLAMA),
    "bloom": ("NoneType", {}),
    "mamba": ("NoneType", {"state_size": 4}),
}


@functools.cache
def tokenizer(style="bytes"):
    """`bytes` works as GPT-2's does, and `spaces` as SentencePiece does."""
    core = Tokenizer(models.BPE())
    if style == "bytes":
        core.pre_tokenizer, core.decoder = (
            pre_tokenizers.ByteLevel(add_prefix_space=False),
            decoders.ByteLevel(),
        )
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    else:
        core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        alphabet = [chr(code) for code in (10, *range(33, 127))]
    trainer = trainers.BpeTrainer(vocab_size=330, special_tokens=["<end>"], initial_alphabet=alphabet)
    core.train_from_iterator([*SEEDS, *EXAMPLES], trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>")


def network(architecture=None, vocabulary=330, context=1024):
    architecture = architecture or USUAL
    torch.manual_seed(0)
    settings = _COMMON | ARCHITECTURES[architecture][1] | {"max_position_embeddings": context}
    ends = {"eos_token_id": 0, "bos_token_id": 0, "pad_token_id": 0}
    config = transformers.AutoConfig.for_model(
        architecture.split("+")[0], vocab_size=vocabulary, **settings, **ends
    )
    made = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for parameter in made.parameters():
        if parameter.ndim == 1:  # biases and gains start as zeros and ones, which would hide mistakes
            parameter += 0.1 * torch.randn_like(parameter)
    return made


def save(folder, architecture=None):
    network(architecture).save_pretrained(folder)
    tokenizer().save_pretrained(folder)


def engine(made=None, style="bytes", hardware=HARDWARE, **options):
    return EmbeddedModel("tiny", copy.deepcopy(made or network()), tokenizer(style), hardware, **options)


def logprobs(model, pairs):
    return [reply.logprob for reply in model.generate([Request(a, continuation=b) for a, b in pairs])]


def greedy(made, words, prompt, count):
    """What transformers itself writes."""
    tokens = torch.tensor([words.encode(prompt)])
    output = made.generate(
        tokens, attention_mask=torch.ones_like(tokens), do_sample=False, max_new_tokens=count
    )
    return words.decode(
        output[0, tokens.shape[1] :], skip_special_tokens=True, clean_up_tokenization_spaces=False
    )
