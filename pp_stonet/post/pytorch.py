"""Features out of a PyTorch module, by a hook on one of its layers."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from pp_stonet.post.network import Network

_MOST_LISTED = 12


def from_torch(module: Any, layer: str | None = None, *, batch_size: int = 256) -> Network:
    """A PyTorch module. It runs in evaluation mode on its own device, and is left as it was.

    Args:
        module: Called on a batch: a tensor, or a dict of them by keyword. Of a `DataLoader`'s pair
            (inputs, labels) it gets the inputs.
        layer: The name, as in `module.named_modules()`, of the layer whose output is the features.
            By default they are the input of the last `Linear` layer that runs.

    Returns:
        A `Network`.
    """
    torch = require("torch")
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, not a {type(module).__name__}.")
    check_layer(module, layer)
    return Network(partial(run_module, module, layer), batch_size)


def require(package: str) -> Any:
    try:
        return import_module(package)
    except ImportError as error:
        raise ImportError(
            f"This needs {package}. Install it with: pip install 'pp-stonet[{package}]'"
        ) from error


def check_layer(module: Any, layer: str | None) -> None:
    names = [name for name, _ in module.named_modules() if name]
    listed = f"The module's last layers are {names[-_MOST_LISTED:]}."
    if layer is not None and layer not in names:
        raise ValueError(f"layer={layer!r} is unknown. {listed}")
    if layer is None and not _linear_layers(module):
        raise ValueError(f"The module has no Linear layer. Name one with layer=. {listed}")


def head_before_pooling(module: Any, batch: Any) -> Any:
    """The last Linear layer if it scores each token, and the module pools the scores; or None."""
    ran: list[tuple[Any, Any]] = []
    with ExitStack() as hooks:
        for linear in _linear_layers(module):
            hook = linear.register_forward_hook(lambda part, _, out: ran.append((part, out.shape)))
            hooks.enter_context(hook)
        outputs = _call(module, batch)
    head, shape = ran[-1] if ran else (None, ())
    return head if len(shape) == 3 and shape[::2] == outputs.shape else None


def run_module(module: Any, layer: str | None, batch: Any, head: Any = None) -> tuple[Any, Any]:
    """The features and the outputs for one batch.

    With a `head` from `head_before_pooling`, each token's features travel beside its scores, so
    that the module pools both in its own way.
    """
    torch = require("torch")
    seen: dict[str, Any] = {}

    # Copies, since an in-place activation may follow.
    def keep_input(_: Any, args: Any, kwargs: Any) -> None:
        seen["features"] = (args[0] if args else kwargs["input"]).clone()

    def keep_output(_: Any, __: Any, output: Any) -> None:
        seen["features"] = _tensor_in(output, f"Layer {layer!r}").clone()

    def append_features(_: Any, __: Any, scores: Any) -> Any:
        features = seen.get("features")
        if features is None or features.shape[:-1] != scores.shape[:-1]:
            return scores
        seen["classes"] = scores.shape[-1]
        return torch.cat([scores, features.to(scores.device)], dim=-1)

    with ExitStack() as hooks:
        if layer is not None:
            hooks.enter_context(module.get_submodule(layer).register_forward_hook(keep_output))
        for linear in _linear_layers(module) if layer is None else ():
            hooks.enter_context(linear.register_forward_pre_hook(keep_input, with_kwargs=True))
        if head is not None:
            hooks.enter_context(head.register_forward_hook(append_features))
        outputs = _call(module, batch)
    if not seen:
        what = "No Linear layer ran" if layer is None else f"Layer {layer!r} did not run"
        raise ValueError(f"{what} on these inputs. Name another with layer=.")
    if classes := seen.get("classes"):
        return outputs[:, classes:], outputs[:, :classes]
    return seen["features"], outputs


def _call(module: Any, batch: Any) -> Any:
    with _evaluating(module), require("torch").no_grad():
        if isinstance(batch, Mapping):
            output = module(**{name: _tensor_for(module, x) for name, x in batch.items()})
        else:
            output = module(_tensor_for(module, _without_labels(batch)))
    return _tensor_in(output, "The module")


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training


def _linear_layers(module: Any) -> list[Any]:
    return [part for part in module.modules() if isinstance(part, require("torch").nn.Linear)]


def _without_labels(batch: Any) -> Any:
    """A DataLoader yields a list [inputs, labels]; a slice of the user's list is a `RowList`."""
    loaded = type(batch) in (list, tuple) and require("torch").is_tensor(batch[0])
    if loaded and len(batch) > 2:
        raise ValueError(
            f"A batch has {len(batch)} parts. Yield (inputs, labels), or a dict of the module's "
            "arguments; for anything else use from_function."
        )
    return batch[0] if loaded else batch


def _tensor_for(module: Any, values: Any) -> Any:
    """A tensor on the module's device; floats take the precision of its weights."""
    torch = require("torch")
    if isinstance(values, list) and torch.is_tensor(values[0]):
        values = torch.stack(list(values))
    tensor = values if torch.is_tensor(values) else torch.from_numpy(np.array(values))
    weight = next((x for x in module.parameters() if x.is_floating_point()), None)
    if weight is None:
        return tensor
    return tensor.to(weight.device, weight.dtype if tensor.is_floating_point() else tensor.dtype)


def _tensor_in(output: Any, source: str) -> Any:
    if isinstance(output, Mapping):
        output = output.get("logits", output.get("last_hidden_state"))
    elif isinstance(output, tuple | list):
        output = output[0]
    if not require("torch").is_tensor(output):
        raise TypeError(f"{source} returns no tensor or logits. Pick them out with from_function.")
    return output
