from types import SimpleNamespace

import pytest

from pp_stonet.post.huggingface import most_tokens


@pytest.mark.parametrize(
    ("positions", "padding", "of_tokenizer", "expected"),
    [(512, None, 10**30, 512), (514, 1, 10**30, 512), (-1, None, 10**30, None), (514, 1, 128, 128)],
    ids=["bert", "roberta", "xlnet", "a shorter tokenizer"],
)
def test_the_longest_text(positions, padding, of_tokenizer, expected):
    parts = [("embeddings.position_embeddings", SimpleNamespace(padding_idx=padding))]
    config = SimpleNamespace(max_position_embeddings=positions)
    model = SimpleNamespace(config=config, named_modules=lambda: parts)
    assert most_tokens(model, SimpleNamespace(model_max_length=of_tokenizer)) == expected
