"""Features out of other frameworks' networks, against the same layers run by hand."""

import sys

import numpy as np
import pytest

import pp_stonet as ps

X = np.random.default_rng(0).normal(size=(11, 3))


def test_a_function_runs_in_batches_and_may_reuse_its_buffer():
    buffer, sizes = np.empty((4, 3)), []

    def function(batch):
        sizes.append(len(batch["x"]))
        return np.tanh(batch["x"], out=buffer[: sizes[-1]])

    features, base = ps.pretrained.from_function(function, batch_size=4).extract({"x": X})
    np.testing.assert_array_equal(features, np.tanh(X))
    assert (sizes, base) == ([4, 4, 3], None)
    with pytest.raises(ValueError, match="first axis must be the row"):
        ps.pretrained.from_function(np.transpose).extract(X)
    with pytest.raises(TypeError, match="one case in a list"):
        ps.pretrained.from_function(len).extract("one sentence")


def test_a_missing_framework_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"pp-stonet\[torch\]"):
        ps.pretrained.from_torch(object())


def test_a_torch_module():
    torch = pytest.importorskip("torch")

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.head = torch.nn.Linear(5, 2)  # declared first, and run last
            self.body = torch.nn.Linear(3, 5)
            self.drop = torch.nn.Dropout(0.5)

        def forward(self, x):
            return self.head(self.drop(torch.relu_(self.body(x))))

    net = Net()
    w1, b1, w2, b2 = (x.detach().numpy() for m in (net.body, net.head) for x in m.parameters())
    before = X @ w1.T + b1
    pairs = torch.utils.data.TensorDataset(torch.tensor(X), torch.zeros(len(X)))
    for inputs in (X, list(torch.tensor(X)), torch.utils.data.DataLoader(pairs, batch_size=4)):
        features, logits = ps.pretrained.from_torch(net, batch_size=2).extract(inputs)
        np.testing.assert_allclose(features, before.clip(0), atol=1e-5)
        np.testing.assert_allclose(logits, before.clip(0) @ w2.T + b2, atol=1e-5)
    named = ps.pretrained.from_torch(net, "body").extract(X)
    np.testing.assert_allclose(named.features, before, atol=1e-5)
    assert net.drop.training
    assert not net.head._forward_pre_hooks
    with pytest.raises(ValueError, match="'head', 'body', 'drop'"):
        ps.pretrained.from_torch(net, "fc")


def test_a_hugging_face_classifier(tmp_path):
    pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ngood\nbad\n")
    config = transformers.DistilBertConfig(
        vocab_size=7, dim=8, hidden_dim=8, n_layers=1, n_heads=1, max_position_embeddings=8
    )
    config.initializer_range = 0.5
    model = transformers.DistilBertForSequenceClassification(config).eval()
    model.save_pretrained(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    texts = ["good", "bad bad good", "bad " * 50]
    features, logits = ps.pretrained.from_huggingface(tmp_path).extract(texts)
    for text, found in zip(texts, logits, strict=True):
        ids = tokenizer(text, truncation=True, max_length=8, return_tensors="pt")["input_ids"]
        np.testing.assert_allclose(found, model(ids).logits.detach()[0], atol=1e-4)
    weight, bias = (x.detach().numpy() for x in model.classifier.parameters())
    np.testing.assert_allclose(features @ weight.T + bias, logits, atol=1e-4)
    model.distilbert.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="outputs would be random"):
        ps.pretrained.from_huggingface(tmp_path)


@pytest.mark.parametrize(
    ("of_tokenizer", "of_model", "side"),
    [("[PAD]", 0, "right"), ("[PAD]", 0, "left"), ("[PAD]", None, "right"), (None, None, "right")],
)
def test_a_classifier_that_pools_after_its_last_layer(of_tokenizer, of_model, side):
    torch = pytest.importorskip("torch")
    transformers, tokenizers = map(pytest.importorskip, ("transformers", "tokenizers"))
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"[PAD]": 0, "good": 1, "bad": 2}))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words,
        pad_token=of_tokenizer,
        padding_side=side,
        model_input_names=["input_ids", "attention_mask"],
    )
    sizes = {"vocab_size": 3, "n_embd": 8, "n_layer": 2, "n_head": 1, "n_positions": 8}
    config = transformers.GPT2Config(**sizes, pad_token_id=of_model, initializer_range=0.5)
    model = transformers.GPT2ForSequenceClassification(config).eval()
    texts = ["good", "bad bad good", "good bad"]
    features, logits = ps.pretrained.from_huggingface(model, tokenizer).extract(texts)
    named = ps.pretrained.from_huggingface(model, tokenizer, layer="transformer.h.0").extract(texts)
    for k, text in enumerate(texts):
        with torch.no_grad():
            alone = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True)
        np.testing.assert_allclose(logits[k], alone.logits[0], atol=1e-4)
        np.testing.assert_allclose(features[k], alone.hidden_states[-1][0, -1], atol=1e-4)
        np.testing.assert_allclose(named.features[k], alone.hidden_states[1][0, -1], atol=1e-4)
    if of_model is not None and side == "right":
        tensors = {**tokenizer(texts, padding=True, return_tensors="pt"), "labels": np.ones(3, int)}
        found = ps.pretrained.from_huggingface(model).extract(tensors)
        np.testing.assert_allclose(found.features, features, atol=1e-4)
    assert not model.score._forward_hooks
