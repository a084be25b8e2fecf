"""Rebuild a codec from its saved form."""

from collections.abc import Mapping
from typing import Any

from pp_stonet.results.codecs import Codec, ModelCodec, TableCodec
from pp_stonet.results.post_codec import PostCodec
from pp_stonet.tables import InputEncoder, TargetEncoder


def codec_from_dict(saved: Mapping[str, Any]) -> Codec:
    if saved["kind"] == "post":
        return PostCodec.from_dict(saved)
    target = TargetEncoder.from_dict(saved["target"])
    if saved["kind"] == "table":
        return TableCodec(InputEncoder.from_dict(saved["inputs"]), target, saved["named"])
    return ModelCodec(saved["arrays"], target, saved["optional"])
