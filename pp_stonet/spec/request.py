"""The arguments of `ps.Model`, checked as far as they can be before the table is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pp_stonet import checks
from pp_stonet.model.block import DEFAULT_NOISE
from pp_stonet.model.families import FAMILIES
from pp_stonet.train.base import Trainer
from pp_stonet.train.options import as_trainer

ROLES = ("groups", "weights", "offset", "exposure")


@dataclass(frozen=True, kw_only=True, eq=False)
class Request:
    data: Any
    target: Any = None
    formula: str | Sequence[str] | None = None
    treatment: str | None = None
    missing: str = "auto"
    measured: Mapping[str, float | str] | None = None
    drop: Any = ()
    categorical: Any = ()
    na_values: Any = None
    groups: Any = None
    weights: Any = None
    offset: Any = None
    exposure: Any = None
    copies: str = "auto"
    family: str | None = None
    hidden: Sequence[int] | None = None
    activation: str | None = None
    prior: str | Mapping[str, Any] | None = None
    noise: float | Sequence[float] | str = DEFAULT_NOISE
    temperature: float = 1.0

    # How it will be fitted. A paper's trainer brings a default network of its own; and with one,
    # or with no chains, the intervals are Eve's, which need normal noise.
    trainer: Trainer = field(default_factory=lambda: as_trainer("hmc"))
    has_chains: bool = True

    # For a fold, what the whole table settled: that `family` was its default, and the inputs whose
    # missing cells are modelled.
    family_is_default: bool = False
    modelled: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.family is not None:
            checks.one_of("family", self.family, FAMILIES)
        checks.one_of("missing", self.missing, ("auto", "indicator", "model"))
        checks.number("temperature", self.temperature)
        if not isinstance(self.measured, Mapping | None):
            raise TypeError(
                "measured must be a dict of standard errors, such as {'dose': 0.3} or "
                f"{{'dose': 'dose_se'}}, not {type(self.measured).__name__}."
            )
        if self.formula is not None and self.target is not None:
            raise ValueError("The formula names the response, so leave target out.")

    @property
    def roles(self) -> dict[str, Any]:
        """Those that were given."""
        return {role: getattr(self, role) for role in ROLES if getattr(self, role) is not None}

    @property
    def by_a_papers_method(self) -> bool:
        return self.trainer.name != "hmc"
