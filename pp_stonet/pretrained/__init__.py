"""Features and outputs from a network that is already trained, for `ps.post_stonet`.

PyTorch and Transformers are optional, and are imported when first needed.
"""

from pp_stonet.pretrained.hub import from_huggingface
from pp_stonet.pretrained.modules import from_torch
from pp_stonet.pretrained.network import Network, from_function

__all__ = ["Network", "from_function", "from_huggingface", "from_torch"]
