"""Select inputs with the false discovery rate controlled."""

import math
import sys
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from pp_stonet import checks
from pp_stonet.model.block import DEFAULT_NOISE
from pp_stonet.model.inspect import build_program
from pp_stonet.model.program import Program
from pp_stonet.model.table import table_model
from pp_stonet.selection.collinear import collinear_sets, merge
from pp_stonet.selection.conditional import least_p_value, weigh_inputs
from pp_stonet.selection.crossfit import FOLDS, cross_fit, default_penalties
from pp_stonet.selection.significance import Clusters, q_values
from pp_stonet.tables import Prepared, prepare
from pp_stonet.tables.cells import counted, listing
from pp_stonet.train.runner import raw_key

InputGroups = Mapping[str, Sequence[str]] | Sequence[Sequence[str]]

_LEAST_INDEPENDENT = 2 * FOLDS
_REPEATED_SHARE = 0.05
_REDRAW = 12
_NAMED = 30


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The result of `ps.select`.

    Attributes
    ----------
    fdr
        The false discovery rate asked for.
    input_groups
        The inputs that were tested together, by the group's name.
    notes
        Sentences on what was done to the table.
    """

    fdr: float
    input_groups: dict[str, list[str]]
    notes: tuple[str, ...]
    _tests: pd.DataFrame
    _target: str
    _independent: int  # rows, or groups of rows
    _grouped: bool
    _complete: bool

    @property
    def table(self) -> pd.DataFrame:
        """One row for each input, the strongest evidence first. A group's inputs share figures.

        `q_value` is the least rate at which the input is selected. `p_value` joins `p_linear`
        and `p_network`. `importance` is the root mean square of the part of the networks'
        prediction that the other inputs do not give, in the target's units or in probability.
        """
        table = self._tests.assign(selected=self._tests["q_value"] <= self.fdr)
        return table.sort_values(["p_value", "importance"], ascending=[True, False])

    @property
    def selected(self) -> list[str]:
        """The selected inputs in the table's own order, with every member of a selected group."""
        return list(self._tests.index[self._tests["q_value"] <= self.fdr])

    @property
    def discoveries(self) -> list[list[str]]:
        """The selected inputs, one list for each test. The rate is a share of these."""
        groups = self._tests.loc[self.selected].groupby("group", sort=False)
        return [list(members.index) for _, members in groups]

    def at(self, fdr: float) -> "Selection":
        """The same tests at another rate, with no refit. Choose the rate before looking."""
        other = replace(self, fdr=_checked_fdr(fdr))
        other._warn()
        return other

    def summary(self) -> str:
        """What was selected, what that means, and what it assumes."""
        tests = counted(self._tests["group"].nunique(), "test")
        rate = f"at a false discovery rate of {self.fdr:g} ({tests})"
        if self.selected:
            names = list(dict.fromkeys(self._tests.loc[self.selected, "group"]))
            lines = [
                f"Selected for {self._target!r} {rate}: {listing(names, _NAMED)}.",
                f"On average, at most about {100 * self.fdr:g}% of such a list tells nothing about "
                "the target's mean, or its class, once the other inputs are known. This is "
                "association, not cause, and an input that is not selected may still matter.",
            ]
        else:
            lines = [
                f"Nothing is selected for {self._target!r} {rate}. That does not show that nothing "
                "matters: each input is tested given all the others, so correlated inputs can "
                "hide each other. Test those together with input_groups."
            ]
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
        tests = self._tests["group"].nunique()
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


def select(
    data: Any,
    target: Any = None,
    fdr: float = 0.1,
    *,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    groups: Any = None,
    input_groups: InputGroups | None = None,
    collinear: float = 0.99,
    hidden: Sequence[int] = (32, 16),
    penalty: float | str = "auto",
    seed: int = 0,
    progress: bool = True,
) -> Selection:
    """Select the inputs that matter given all the others, at a false discovery rate of `fdr`.

    Each input is tested for a slope, and for the effect that sparse StoNets learnt from other
    rows. Benjamini and Hochberg's rule then selects. The result's `summary()` says what it assumes.

    Parameters
    ----------
    data, target, drop, categorical
        As in `ps.fit`. Name a target of classes in digits in `categorical`.
    fdr
        The expected share of false discoveries to allow.
    groups
        A column's name, or one label a row, for rows that belong together.
    input_groups
        Inputs to test together: lists of names, or a dict from a group's name to its list.
    collinear
        An input is tested together with others that explain this share of its variance linearly.
        1 joins only exact relations.
    hidden
        The widths of the networks' hidden layers; `()` is linear.
    penalty
        The networks' lambda. "auto" averages networks at two values set by the table's size.
    seed
        Sets the folds and the networks' starts.
    progress
        Whether to show progress on standard error.
    """
    fdr, widths = _checked_fdr(fdr), checks.widths(hidden)
    checks.whole("seed", seed, 0)
    if not 0.5 <= checks.number("collinear", collinear) <= 1:
        raise ValueError(f"collinear must lie between 0.5 and 1, such as 0.99, not {collinear}.")
    if not isinstance(penalty, str):
        checks.number("penalty", penalty, zero=True)
    elif penalty != "auto":
        raise ValueError(f'penalty must be "auto" or a number, not {penalty!r}.')
    table = prepare(data, target, drop=drop, categorical=categorical, groups=groups)
    if table.target.parts:
        raise ValueError("select takes one target. Call it once for each.")
    names, owner, X = table.inputs.names, np.array(table.inputs.owner), table.X.astype(float)
    named = _named_groups(input_groups, table)
    clusters = _clusters(table)
    sets = [[names.index(name) for name in members] for _, members in named]
    group = merge(len(names), sets + collinear_sets(X, owner, collinear))

    response = _response(table)
    penalties = (
        default_penalties(len(names), clusters.effective_rows(response))
        if isinstance(penalty, str)
        else [float(penalty)]
    )
    rows, label = {"X": table.X, "y": table.y}, "training" if progress else None
    try:
        networks = cross_fit(_program(table, widths), rows, clusters.codes, penalties, seed, label)
    except FloatingPointError as error:
        raise ValueError(
            f"The networks diverged: {error}. Look for extreme values in the data."
        ) from error
    rng = np.random.default_rng(raw_key(seed, _REDRAW))
    with _bar(int(group.max()) + 1, progress) as bar:
        found = weigh_inputs(
            X,
            response,
            group[owner],
            clusters,
            networks.predict,
            networks.strength(),
            rng,
            bar.update,
        )

    members = _members(names, group, named)
    figures = {
        "group": np.array(list(members), object),
        "importance": table.target.scale * found.importance,
        "p_linear": found.p_linear,
        "p_network": found.p_network,
        "p_value": found.p_value,
        "q_value": q_values(found.p_value),
    }
    result = Selection(
        fdr,
        {name: inputs for name, inputs in members.items() if len(inputs) > 1},
        # Copies are tested together here, so the note that a fit picks one of them is not true.
        (*(note for note in table.notes if "copies of each other" not in note), *_repeats(table)),
        pd.DataFrame(figures).iloc[group].set_axis(pd.Index(names, name="input")),
        table.target.name,
        len(clusters),
        table.groups is not None,
        found.complete,
    )
    result._warn()
    return result


def _checked_fdr(fdr: Any) -> float:
    if checks.number("fdr", fdr) >= 1:
        raise ValueError(f"fdr must lie between 0 and 1, not {fdr}. For 10%, use 0.1.")
    return float(fdr)


def _named_groups(given: Any, table: Prepared) -> list[tuple[str | None, list[str]]]:
    """The user's groups of inputs, each with its name if it has one, less inputs not in use."""
    if given is None:
        return []

    def listed(value: Any) -> list[Any]:
        if isinstance(value, str) or not isinstance(value, Iterable):
            raise TypeError(
                "input_groups must hold lists of names, such as [['a', 'b']] or "
                f"{{'size': ['a', 'b']}}, not {given!r}."
            )
        return list(value)

    pairs: list[tuple[str | None, Any]] = (
        [(str(name), members) for name, members in given.items()]
        if isinstance(given, Mapping)
        else [(None, members) for members in listed(given)]
    )
    named = [(name, [str(member) for member in listed(members)]) for name, members in pairs]
    counts = Counter(member for _, members in named for member in members)
    if unknown := [member for member in counts if member not in table.inputs.layout]:
        raise ValueError(
            f"input_groups names {listing(unknown)}, which is not among the inputs. "
            f"Use: {listing(table.inputs.names, _NAMED)}."
        )
    if repeated := [member for member, count in counts.items() if count > 1]:
        raise ValueError(
            f"input_groups names {listing(repeated)} more than once. Put each input in one group."
        )
    used = [(name, [m for m in members if m in table.inputs.names]) for name, members in named]
    return [(name, members) for name, members in used if members]


def _members(
    names: Sequence[str], group: np.ndarray, named: list[tuple[str | None, list[str]]]
) -> dict[str, list[str]]:
    """Each test's inputs, in the tests' order, under a name of its own."""
    alias = {member: name for name, members in named if name for member in members}
    result: dict[str, list[str]] = {}
    for number in range(group.max() + 1):
        members = [names[int(i)] for i in np.flatnonzero(group == number)]
        label = " & ".join(dict.fromkeys(alias.get(member, member) for member in members))
        while label in result or (label in names and label not in members):
            label += " (group)"
        result[label] = members
    return result


def _clusters(table: Prepared) -> Clusters:
    clusters = Clusters(np.arange(len(table.y)) if table.groups is None else table.groups)
    if len(clusters) >= _LEAST_INDEPENDENT:
        return clusters
    if table.groups is None:
        raise ValueError(f"Too few rows: {len(clusters)}, and select needs {_LEAST_INDEPENDENT}.")
    raise ValueError(
        f"groups has {counted(len(clusters), 'group')}, and select needs {_LEAST_INDEPENDENT} "
        "independent ones. To ask about these groups alone, leave groups out and name the column "
        "in categorical."
    )


def _response(table: Prepared) -> np.ndarray:
    """The target as the networks predict it, (row, output)."""
    classes = len(table.target.classes or ())
    return np.eye(classes)[table.y] if classes > 2 else table.y[:, None].astype(float)


def _program(table: Prepared, widths: tuple[int, ...]) -> Program:
    classes = len(table.target.classes or ())
    fixed = {
        # Numbers for names let tables of one shape share compiled code.
        "inputs": tuple(map(str, table.inputs.owner)),
        "hidden": widths,
        "outputs": classes if classes > 2 else 1,
        "activation": "mixed",
        "noise": (DEFAULT_NOISE,) * len(widths),
        "prior": "hierarchical",
        "skip": True,
        "family": {0: "gaussian", 2: "bernoulli"}.get(classes, "categorical"),
        "temperature": 1.0,
    }
    return build_program(table_model, {"X": table.X, "y": table.y}, fixed, "y")


def _repeats(table: Prepared) -> list[str]:
    """A note if many rows are copies, which the tests would count as fresh evidence."""
    repeats = int(pd.DataFrame(table.X).assign(y=table.y).duplicated().sum())
    if table.groups is not None or repeats <= _REPEATED_SHARE * len(table.y):
        return []
    return [
        f"{counted(repeats, 'row')} repeat an earlier row exactly. If they are copies and not "
        "separate cases, the rate does not hold: remove them, or give groups."
    ]


def _bar(tests: int, progress: bool) -> tqdm:
    return tqdm(
        total=tests,
        desc="testing",
        disable=not progress,
        file=sys.stderr,
        mininterval=0.2 if sys.stderr and sys.stderr.isatty() else 10.0,
        bar_format="{desc:<16}{percentage:4.0f}%|{bar:30}| {elapsed}<{remaining}",
    )
