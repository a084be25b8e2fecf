"""What `ps.select` found, at any false discovery rate, as tables and in words."""

import math
import textwrap
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet import checks
from pp_stonet.io.cells import counted, listing
from pp_stonet.selection.conditional import least_p_value
from pp_stonet.selection.hierarchy import containing, finest_of

_NAMED = 30


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The result of `ps.select`.

    Attributes:
        fdr: The false discovery rate asked for.
        input_groups: The inputs that were only tested together, by the group's name.
        notes: Sentences on what was done to the table.
    """

    fdr: float
    input_groups: dict[str, list[str]]
    notes: tuple[str, ...]
    _tests: pd.DataFrame  # the finest first
    _members: list[list[str]]  # of each test
    _inputs: tuple[str, ...]
    _target: str
    _independent: int  # rows, or groups of rows
    _grouped: bool
    _complete: bool

    @property
    def table(self) -> pd.DataFrame:
        """One row for each input, the strongest evidence first. A group's inputs share figures.

        `group` is the selected block that holds the input, or else its own test. `q_value` is the
        least rate at which that test is rejected. `p_value` joins `p_linear`
        and `p_network`. `importance` is the root mean square of the part of the networks'
        prediction that the other inputs do not give, in the target's units or in probability.
        """
        order = [*reversed(range(len(self._members))), *self._found]
        test = {name: number for number in order for name in self._members[number]}
        table = self._tests.iloc[[test[name] for name in self._inputs]]
        table = table.assign(selected=table.index.isin(self._found))
        table = table.set_axis(pd.Index(self._inputs, name="input"))
        return table.sort_values(["p_value", "importance"], ascending=[True, False])

    @property
    def _found(self) -> list[int]:
        """The tests that are discoveries, in the table's order."""
        rejected = self._tests["q_value"].to_numpy() <= self.fdr
        found = np.flatnonzero(finest_of(rejected, containing(self._members))).tolist()
        return sorted(found, key=lambda test: self._inputs.index(self._members[test][0]))

    @property
    def selected(self) -> list[str]:
        """The selected inputs in the table's own order, with every member of a selected group."""
        chosen = {name for members in self.discoveries for name in members}
        return [name for name in self._inputs if name in chosen]

    @property
    def discoveries(self) -> list[list[str]]:
        """The selected inputs, one list for each test. The rate is a share of these."""
        return [list(self._members[test]) for test in self._found]

    def at(self, fdr: float) -> "Selection":
        """The same tests at another rate, with no refit. Choose the rate before looking."""
        other = replace(self, fdr=checked_fdr(fdr))
        other._warn()
        return other

    def summary(self) -> str:
        """What was selected, what that means, and what it assumes."""
        tests = counted(len(self._tests), "test")
        rate = f"at a false discovery rate of {self.fdr:g} ({tests})"
        if self.selected:
            names = self._tests["group"].iloc[self._found].tolist()
            lines = [
                f"Selected for {self._target!r} {rate}: {listing(names, _NAMED)}.",
                f"On average, at most about {100 * self.fdr:g}% of such a list tells nothing about "
                "the target's mean, or its class, once the other inputs are known. This is "
                "association, not cause, and an input that is not selected may still matter.",
            ]
        else:
            lines = [
                f"Nothing is selected for {self._target!r} {rate}. That does not show that nothing "
                "matters: each input is tested given all the others, so related inputs can "
                "hide each other. Test those together with input_groups."
            ]
        grouped = list(self.input_groups.values())
        if blocks := [own for own in self.discoveries if len(own) > 1 and own not in grouped]:
            sets = [f"({listing(members, _NAMED)})" for members in blocks[:_NAMED]]
            lines.append(
                f"Selected as a block: {', '.join(sets)}. A block's inputs are correlated. It "
                "counts once, and means that at least one of them matters; the data do not say "
                "which."
            )
        if self.input_groups:
            sets = [f"({listing(members, _NAMED)})" for members in self.input_groups.values()]
            more = f" and {len(sets) - _NAMED:,} more" if len(sets) > _NAMED else ""
            lines.append(
                f"Tested together: {', '.join(sets[:_NAMED])}{more}. A selected group counts "
                "once, and means that at least one of its inputs matters."
            )
        units = "groups of rows" if self._grouped else "rows"
        lines.append(
            f"The rate is a large-sample approximation. It assumes that the {self._independent:,} "
            f"{units} are independent{'' if self._grouped else ' (if not, give groups)'}, and that "
            "whatever the other inputs say about both an input and the target is caught by "
            "slopes, curves, products of pairs or the networks. Inputs need not be Gaussian."
        )
        if not self._complete:
            lines.append(
                f"There are too few {units} to adjust for every column, so each test adjusts for "
                "those that a search found. The rate then holds only if few inputs matter and "
                "each input depends on few others or on a few common factors."
            )
        lines += [*self._shortfall(), *self.notes]
        return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)

    def __repr__(self) -> str:
        return self.summary()

    def _shortfall(self) -> list[str]:
        """A sentence if there are too few rows or groups for a lone input to be selected."""
        tests = len(self._tests)
        needed = math.ceil(least_p_value(self._independent) * tests / self.fdr)
        if needed <= 1 or self.selected:
            return []
        units = counted(self._independent, "group" if self._grouped else "row")
        reach = "nothing can be selected" + (
            f" unless about {needed:,} inputs are at once" if needed <= tests else ""
        )
        return [
            f"fdr={self.fdr:g} is out of reach: with {units} and {counted(tests, 'test')}, "
            f"{reach}, however strong the effects. Raise fdr, collect more data, or make fewer "
            "tests with drop or input_groups."
        ]

    def _warn(self) -> None:
        for sentence in self._shortfall():
            warnings.warn(sentence, stacklevel=3)


def checked_fdr(fdr: Any) -> float:
    if checks.number("fdr", fdr) >= 1:
        raise ValueError(f"fdr must lie between 0 and 1, not {fdr}. For 10%, use 0.1.")
    return float(fdr)
