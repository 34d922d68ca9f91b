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
from ulmus.models.embedded.model import EmbeddedModel, ModelInfo
from ulmus.models.embedded.native import processor, weights
from ulmus.models.embedded.native.runner import NativeRunner
from ulmus.models.embedded.opening import in_transformers
from ulmus.models.embedded.packed import PackedDecoder
from ulmus.models.embedded.pieces import PoolShape

HARDWARE = replace(cpu(), dtype="float32", block=16, memory=2**23)
USUAL = "qwen3+odd-size"  # its runner compiles nothing. See the fixture `each_runner`
_COMMON = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.15}
_LLAMA = {"intermediate_size": 128, "num_key_value_heads": 2, "head_dim": 32}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
_LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}

# Each with the runner that it should get.
ARCHITECTURES = {
    "llama": ("NativeRunner", _LLAMA),
    "llama+odd-heads": ("NativeRunner", _LLAMA | {"hidden_size": 192, "num_attention_heads": 6}),
    "llama+yarn": ("NativeRunner", _LLAMA | {"rope_parameters": {"rope_type": "yarn", "factor": 4.0}}),
    "llama+least": ("NativeRunner", _LLAMA | {"intermediate_size": 64, "num_hidden_layers": 1}),
    "qwen3": ("NativeRunner", _LLAMA),
    "qwen3+wide-heads": ("NativeRunner", _LLAMA | {"head_dim": 128, "tie_word_embeddings": True}),
    "qwen2": ("NativeRunner", _LLAMA),
    "mistral": ("NativeRunner", _LLAMA | {"sliding_window": None}),
    "llama+biases": ("TorchRunner", _LLAMA | {"attention_bias": True}),
    "mistral+window": ("TorchRunner", _LLAMA | {"sliding_window": 20}),
    "qwen2+window": (
        "TorchRunner",
        _LLAMA | {"use_sliding_window": True, "sliding_window": 20, "max_window_layers": 1},
    ),
    "qwen3+odd-size": ("TorchRunner", _LLAMA | {"intermediate_size": 96}),
    "qwen3_moe": ("TorchRunner", _LLAMA | _EXPERTS),
    "mixtral": ("TorchRunner", _LLAMA | {"num_local_experts": 4}),
    "gemma3": ("TorchRunner", _LLAMA | {"sliding_window": 20}),
    "gemma": ("TorchRunner", _LLAMA),
    "gemma3_text": ("TorchRunner", _LLAMA | {"sliding_window": 20}),
    "phi": ("TorchRunner", {"intermediate_size": 96}),
    "phi3": ("TorchRunner", {"intermediate_size": 96}),
    "olmo2": ("TorchRunner", _LLAMA),
    "gpt2": ("TorchRunner", {}),
    "gpt_neox": ("TorchRunner", {"intermediate_size": 96}),
    "codegen": ("GeneralDecoder", {"rotary_dim": 8}),
    "gemma2": ("GeneralDecoder", _LLAMA),
    "gemma4_text": ("GeneralDecoder", _LLAMA | {"sliding_window": 20, "vocab_size_per_layer_input": 330}),
    "gpt_oss": ("GeneralDecoder", _LLAMA | {"num_local_experts": 4, "sliding_window": 20}),
    "qwen3_5_text": ("GeneralDecoder", _LLAMA | _LINEAR),
    "rwkv": ("GeneralDecoder", {}),
    "bloom": ("GeneralDecoder", {}),
    "mamba": ("GeneralDecoder", {"state_size": 4}),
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
    settings, kind = settings | ends | {"vocab_size": vocabulary}, architecture.split("+")[0]
    if kind == "gemma3":  # from 4B up, it also has eyes
        settings = {"text_config": settings, "vision_config": _VISION, **ends}
    config = transformers.AutoConfig.for_model(kind, **settings)
    made = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for parameter in made.parameters():
        if parameter.ndim == 1:  # biases and gains start as zeros and ones, which would hide mistakes
            parameter += 0.1 * torch.randn_like(parameter)
    return made


def save(folder, architecture=None):
    network(architecture).save_pretrained(folder)
    tokenizer().save_pretrained(folder)


def engine(made=None, style="bytes", hardware=HARDWARE, *, drafts=True, in_8_bits=processor.HAS_AVX2):
    made = copy.deepcopy(made or network())
    if weights.supports(made.config):
        exact, rounded = (weights.in_memory(weights.recipe(made, exact=exact)) for exact in (True, False))
        both = (rounded, lambda: exact) if in_8_bits else (exact, None)
        decoder = PackedDecoder(NativeRunner(*both, PoolShape.of(made.config), hardware), hardware)
        model = EmbeddedModel("tiny", ModelInfo.of(made), tokenizer(style), decoder)
    else:
        model = in_transformers("tiny", made, tokenizer(style), hardware)
    model.decoder.drafts = drafts
    return model


def run_by(model):
    return type(getattr(model.decoder, "runner", model.decoder)).__name__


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
