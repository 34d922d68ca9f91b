"""Tiny networks in a folder, with transformers as the oracle."""

import numpy as np
import pytest
import torch
import transformers
from sklearn.decomposition import PCA

import ulmus
from tests.models import tiny
from ulmus.models.embedded.native import processor

TEXT = "wc.add_joint(0, 10)"


def saved(folder, kind, labels=("no", "yes")):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.BertConfig(
        vocab_size=330, id2label=dict(enumerate(labels)), initializer_range=0.5, **sizes
    )
    network, words = kind(config).eval().requires_grad_(False), tiny.tokenizer()
    network.save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=words.backend_tokenizer, pad_token="<end>"
    ).save_pretrained(folder)
    return f"hf:{folder}", lambda text: network(torch.tensor([words.encode(text)]))


def test_a_classifier_gives_transformers_probabilities_and_refuses_other_labels(tmp_path):
    name, network = saved(tmp_path, transformers.BertForSequenceClassification, ("NO", "YES"))
    no, yes = network(TEXT).logits[0].softmax(0).tolist()
    assert ulmus.Classifier(name)(TEXT) == pytest.approx({"no": no, "yes": yes}, abs=1e-5)
    assert ulmus.Classifier(name, ["Yes"])(TEXT * 200).keys() == {"Yes"}
    with pytest.raises(ulmus.UlmusError, match="no label 'happy', but only: no, yes"):
        ulmus.Classifier(name, ["happy"])(TEXT)


def test_one_trained_on_entailment_takes_any_labels(tmp_path):
    name, _ = saved(tmp_path, transformers.BertForSequenceClassification, ("neutral", "entailment"))
    shares = ulmus.Classifier(name, ["j0", "a longer claim"])(TEXT)
    assert sum(shares.values()) == pytest.approx(1, abs=1e-5)
    assert ulmus.Classifier(name, ["a longer claim", "j0"])(TEXT) == pytest.approx(shares, abs=1e-5)


def test_a_model_with_no_head_is_not_taken_for_a_classifier(tmp_path):
    with pytest.raises(ulmus.UlmusError, match="is not a classifier"):
        ulmus.Classifier(saved(tmp_path, transformers.BertModel)[0])(TEXT)


def test_an_embedding_is_the_mean_of_the_tokens_or_their_maximum_after_pca(tmp_path):
    name, network = saved(tmp_path, transformers.BertModel)
    tokens, corpus = network(TEXT).last_hidden_state[0].numpy(), tiny.SEEDS
    assert ulmus.Embedder(name)(TEXT) == pytest.approx(
        tokens.mean(0) / np.linalg.norm(tokens.mean(0)), abs=1e-5
    )
    pca = PCA(0.95).fit(
        np.vstack([network(text).last_hidden_state[0].numpy() for text in corpus]).astype(float)
    )
    ours, theirs = ulmus.Embedder(name, pca=corpus)(TEXT), pca.transform(tokens)
    assert len(ours) == pca.n_components_ < 32
    either_sign = np.minimum(abs(ours - theirs.max(0)), abs(ours + theirs.min(0)))
    assert either_sign.max() < 1e-3


def test_a_judges_log_probabilities_are_transformers_own(tmp_path, monkeypatch):
    monkeypatch.setattr(processor, "HAS_BFLOAT16", False)  # so that both use float32
    network, words = tiny.network(), tiny.tokenizer()
    network.save_pretrained(tmp_path)
    words.save_pretrained(tmp_path)
    judge, pairs = (
        ulmus.Judge(f"hf:{tmp_path}"),
        [(f"{tiny.SEEDS[0]}j{n} = ", "wc.add_joint(") for n in range(5)],
    )
    for ours, (prompt, rest) in zip(judge.logprobs(pairs), pairs, strict=True):
        before, after = words.encode(prompt[:-1]), words.encode(f" {rest}")
        logits = network(torch.tensor([before + after])).logits[0, len(before) - 1 : -1]
        assert ours == pytest.approx(logits.log_softmax(-1)[range(len(after)), after].mean().item(), abs=1e-3)
    assert 1 <= judge.rate(TEXT, "Good?") <= 10
    assert sum(judge.choose(TEXT, "Which?", ["a", "b"]).values()) == pytest.approx(1)
    with pytest.raises(ulmus.CandidateError, match="past the context"):
        judge.logprobs([("x" * 2000, "y")])


@pytest.mark.parametrize("labels", [("no", "yes"), ("neutral", "entailment"), None])
def test_the_end_of_a_long_text_counts(tmp_path, labels):
    if labels:
        name, _ = saved(tmp_path, transformers.BertForSequenceClassification, labels)
        read = ulmus.Classifier(name, ["no", "yes"])
    else:
        read = ulmus.Embedder(saved(tmp_path, transformers.BertModel)[0])
    assert read(TEXT * 100 + "j0 = " * 100) != pytest.approx(read(TEXT * 100 + "return " * 100), abs=1e-5)
