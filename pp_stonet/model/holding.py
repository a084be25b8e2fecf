"""Let a model leave out a part that a trainer holds at 0, and so does not need computed."""

from typing import Any

from numpyro.primitives import Messenger

HELD = "held"  # the entry of a sample site's message that says so


class Holding(Messenger):
    """Notes whether any site that is sampled within it was held."""

    any = False

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        self.any = self.any or msg.get(HELD, False)
