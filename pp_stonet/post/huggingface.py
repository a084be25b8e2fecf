"""Features out of a Hugging Face classifier."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pp_stonet import checks
from pp_stonet.post.network import Network
from pp_stonet.post.pytorch import check_layer, head_before_pooling, require, run_module

_NO_END = 10**9  # a tokenizer with no limit has a huge one


def from_huggingface(
    model: Any,
    tokenizer: Any = None,
    *,
    layer: str | None = None,
    max_length: int | None = None,
    batch_size: int = 32,
) -> Network:
    """A Transformers classifier, which takes texts, or a dict of its own tensors.

    Args:
        model: A text classifier's name on the hub or its folder, or any loaded classifier. A
            named one runs on a GPU if PyTorch has one, and a loaded one where it is.
        tokenizer: By default the one saved with a named model. A loaded model needs it to take
            texts.
        layer: As in `from_torch`. By default the features are the input of the classification
            layer. If the model pools after that layer, as GPT-2 does, they are pooled alike.
        max_length: Texts are cut to this many tokens; by default to what the model can take.

    Returns:
        A `Network`, with the names of its classes.
    """
    torch, transformers = require("torch"), require("transformers")
    if isinstance(model, str | os.PathLike):
        name = os.fspath(model)
        model, loaded = transformers.AutoModelForSequenceClassification.from_pretrained(
            name, output_loading_info=True, trust_remote_code=False
        )
        if loaded["missing_keys"]:
            raise ValueError(
                f"{name!r} has no trained weights for {sorted(loaded['missing_keys'])[:4]}, so its "
                "outputs would be random. Name a model that was fine-tuned to classify."
            )
        if torch.cuda.is_available():
            model.to("cuda")
        if tokenizer is None:
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if not isinstance(model, torch.nn.Module) or not hasattr(model, "config"):
        raise TypeError(
            f"model must be a name or a Transformers model, not a {type(model).__name__}. "
            "Of a pipeline, pass its .model and its .tokenizer."
        )
    check_layer(model, layer)
    if getattr(model.config, "problem_type", None) == "multi_label_classification":
        raise ValueError(
            "This model gives each text any number of labels, so its outputs are no classes. "
            "Calibrate each label by itself: take its logit as the base, with from_function."
        )
    if max_length is None:
        max_length = most_tokens(model, tokenizer)
    else:
        max_length = checks.whole("max_length", max_length, 1)

    labels = getattr(model.config, "id2label", None) or {}
    classifier = _Classifier(model, tokenizer, layer, max_length)
    return Network(classifier, batch_size, tuple(labels[k] for k in sorted(labels)) or None)


@dataclass
class _Classifier:
    """The features and the logits of a batch. Its first row shows where the model pools."""

    model: Any
    tokenizer: Any
    layer: str | None
    max_length: int | None
    probed: bool = False
    head: Any = None  # as from `head_before_pooling`

    def __call__(self, batch: Any) -> tuple[Any, Any]:
        if isinstance(batch, Mapping):
            tensors = {name: x for name, x in batch.items() if name != "labels"}
            self._probe({name: x[:1] for name, x in tensors.items()})
            return self._run(tensors)
        texts = list(batch)
        self._probe(self._tokens(texts[:1]))
        chunks = [texts] if self._can_pad else [[text] for text in texts]
        features, logits = zip(*(self._run(self._tokens(chunk)) for chunk in chunks), strict=True)
        return require("torch").cat(features), require("torch").cat(logits)

    def _probe(self, row: Mapping[str, Any]) -> None:
        if not self.probed:
            self.head, self.probed = head_before_pooling(self.model, row), True

    @property
    def _can_pad(self) -> bool:
        """A model that pools late finds a text's end by its own padding token, on the right."""
        padding = self.tokenizer.pad_token_id
        if padding is None or self.head is None:
            return padding is not None
        known = padding == getattr(self.model.config, "pad_token_id", None)
        return known and self.tokenizer.padding_side == "right"

    def _run(self, tensors: Mapping[str, Any]) -> tuple[Any, Any]:
        features, logits = run_module(self.model, self.layer, tensors, self.head)
        if logits.ndim == 3:
            raise ValueError(
                "This model has outputs for each token, and not for the whole text. Use a model "
                "that classifies sequences, or give each token a row with from_function."
            )
        if features.ndim == 3:
            raise ValueError(
                f"The features have shape {tuple(features.shape)}: one vector for each token, "
                "padding included. Name a layer after the pooling, or pool in from_function."
            )
        return features, logits

    def _tokens(self, texts: list[Any]) -> Any:
        if self.tokenizer is None:
            raise ValueError("To take texts, a loaded model needs its tokenizer. Pass tokenizer=.")
        for text in texts:
            if not isinstance(text, str | tuple):
                raise TypeError(f"inputs must be texts or pairs of texts, and one is {text!r}.")
        return self.tokenizer(
            texts,
            padding=len(texts) > 1,
            truncation=self.max_length is not None,
            max_length=self.max_length,
            return_tensors="pt",
        )


def most_tokens(model: Any, tokenizer: Any) -> int | None:
    """The longest text that a model takes, or None if its positions have no end."""
    positions = getattr(model.config, "max_position_embeddings", None) or -1
    for name, part in model.named_modules():
        # RoBERTa and its kin number positions from one past their padding's.
        if name.endswith("position_embeddings") and getattr(part, "padding_idx", None) is not None:
            positions -= part.padding_idx + 1
            break
    ends = positions, getattr(tokenizer, "model_max_length", -1)
    return min((end for end in ends if 0 < end < _NO_END), default=None)
