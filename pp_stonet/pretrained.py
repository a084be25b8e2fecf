"""Features and outputs from a network that is already trained, for `ps.post_stonet`.

PyTorch and Transformers are optional, and are imported when first needed.
"""

from pp_stonet.post.huggingface import from_huggingface
from pp_stonet.post.network import Network, from_function
from pp_stonet.post.pytorch import from_torch

__all__ = ["Network", "from_function", "from_huggingface", "from_torch"]
