"""Select inputs with the false discovery rate controlled."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pp_stonet import checks
from pp_stonet.checks import diverged
from pp_stonet.encoding.preparation import Prepared, label_names, prepare
from pp_stonet.io.cells import counted, listing
from pp_stonet.io.frames import with_missing
from pp_stonet.io.limits import check_size
from pp_stonet.runtime.keys import raw_key
from pp_stonet.runtime.loops import progress_bar
from pp_stonet.selection.collinear import collinear_sets, merge
from pp_stonet.selection.conditional import conditional_tests
from pp_stonet.selection.crossfit import FOLDS, cross_fit, default_penalties
from pp_stonet.selection.hierarchy import containing, correlated_blocks, q_values
from pp_stonet.selection.result import Selection, checked_fdr
from pp_stonet.selection.significance import Clusters
from pp_stonet.terms.net import working_model

InputGroups = Mapping[str, Sequence[str]] | Sequence[Sequence[str]]

_LEAST_INDEPENDENT = 2 * FOLDS
_REPEATED_SHARE = 0.05
_REDRAW = 12
_NAMED = 30
_MOST_OBSERVATIONS = 2_000_000


def select(
    data: Any,
    target: Any = None,
    fdr: float = 0.1,
    *,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    na_values: Any = None,
    groups: Any = None,
    weights: Any = None,
    input_groups: InputGroups | None = None,
    collinear: float = 0.99,
    hidden: Sequence[int] = (32, 16),
    penalty: float | str = "auto",
    seed: int = 0,
    progress: bool = True,
) -> Selection:
    """Select the inputs that matter given all the others, at a false discovery rate of `fdr`.

    Each input is tested for a slope, and for the effect that sparse StoNets learnt from other
    rows. So is each block of correlated inputs, which is selected if it matters and no part of it
    does alone. The result's `summary()` says what it assumes.

    Args:
        data, target, drop, categorical, na_values: As in `ps.fit`. Name a target of classes in
            digits in `categorical`.
        fdr: The expected share of false discoveries to allow.
        groups: A column's name, or one label a row, for rows that belong together.
        weights: Whole frequencies, by name or by value. The result is that of the rows written out.
        input_groups: Inputs to test together: lists of names, or a dict from a group's name to its
            list.
        collinear: An input is tested together with others that explain this share of its variance
            linearly. 1 joins only exact relations.
        hidden: The widths of the networks' hidden layers; `()` is linear.
        penalty: The networks' lambda. "auto" averages networks at two values set by the table's
            size.
        seed: Sets the folds and the networks' starts.
        progress: Whether to show progress on standard error.

    Returns:
        A `Selection`.

    Examples:
        >>> "bmi" in ps.select(train, "target", fdr=0.1, progress=False).selected
        True
    """
    fdr, widths = checked_fdr(fdr), checks.widths(hidden)
    checks.whole("seed", seed, 0)
    if not 0.5 <= checks.number("collinear", collinear) <= 1:
        raise ValueError(f"collinear must lie between 0.5 and 1, such as 0.99, not {collinear}.")
    checks.penalty(penalty)
    data = with_missing(data, na_values, label_names(categorical, groups))
    table = prepare(
        data, target, drop=drop, categorical=categorical, groups=groups, weights=weights
    )
    if table.target.parts:
        raise ValueError("select takes one target. Call it once for each.")
    named, as_given = _named_groups(input_groups, table), table.inputs.names
    table = _sorted_by_content(_written_out(table))
    names, owner, X = table.inputs.names, np.array(table.inputs.owner), table.X.astype(float)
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
    model = working_model(table.inputs.owner, len(table.target.classes or ()), widths)
    with diverged():
        networks = cross_fit(model.program(rows), rows, clusters.codes, penalties, seed, label)
    rng = np.random.default_rng(raw_key(seed, _REDRAW))
    blocks = correlated_blocks(X, group[owner])
    tests = [*((number,) for number in range(group.max() + 1)), *blocks]
    with progress_bar("testing" if progress else None, len(tests)) as bar:
        learnt = networks.predict, networks.strength(), rng, bar.update, blocks
        found = conditional_tests(X, response, group[owner], clusters, *learnt)

    members = _members(as_given, pd.Series(group, names)[list(as_given)].to_numpy(), tests, named)
    figures = {
        "group": np.array(list(members), object),
        "importance": table.target.scale * found.importance,
        "p_linear": found.p_linear,
        "p_network": found.p_network,
        "p_value": found.p_value,
        "q_value": q_values(found.p_value, containing(list(members.values()))),
    }
    # Copies are tested together here, so the note that a fit picks one of them is not true.
    notes = [note for note in table.notes if "copies of each other" not in note]
    result = Selection(
        fdr,
        {k: own for k, own in list(members.items())[: group.max() + 1] if len(own) > 1},
        (*table.cautions, *notes, *_repeats(table)),
        pd.DataFrame(figures),
        list(members.values()),
        as_given,
        table.target.name,
        len(clusters),
        table.groups is not None,
        found.complete,
    )
    result._warn()
    return result


def _written_out(table: Prepared) -> Prepared:
    if (weights := table.weights) is None:
        return table
    if (weights % 1).any() or weights.sum() > _MOST_OBSERVATIONS:
        raise ValueError(
            f"select needs weights that are whole frequencies, with a sum of at most "
            f"{_MOST_OBSERVATIONS:,}. Round them, or draw a sample of the observations."
        )
    check_size(int(weights.sum()), table.X.shape[1], "The table with its rows written out")
    repeats = weights.astype(int)
    return table.take(np.arange(len(table.y)).repeat(repeats))


def _sorted_by_content(table: Prepared) -> Prepared:
    """The inputs in an order that their values decide, so that the table's own has no say."""
    inputs, owner = table.inputs, np.array(table.inputs.owner)
    probe = np.random.default_rng(0).normal(size=len(table.y))
    order = np.argsort(np.bincount(owner, np.abs(probe @ table.X)), kind="stable")
    encodings = tuple(inputs.encodings[k] for k in order)
    columns = np.argsort(np.argsort(order)[owner], kind="stable")
    return replace(table, X=table.X[:, columns], inputs=replace(inputs, encodings=encodings))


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
    names: Sequence[str],
    group: np.ndarray,
    tests: Sequence[Sequence[int]],
    named: list[tuple[str | None, list[str]]],
) -> dict[str, list[str]]:
    """Each test's inputs, in the tests' order, under a name of its own."""
    alias = {member: name for name, members in named if name for member in members}
    result: dict[str, list[str]] = {}
    for numbers in tests:
        members = [names[int(i)] for i in np.flatnonzero(np.isin(group, numbers))]
        label = " & ".join(dict.fromkeys(alias.get(member, member) for member in members))
        while label in result or (label in names and label not in members):
            label += " (group)"
        result[label] = members
    return result


def _clusters(table: Prepared) -> Clusters:
    clusters = Clusters(np.arange(len(table.y)) if table.groups is None else table.groups)
    if len(clusters) >= _LEAST_INDEPENDENT:
        return clusters
    raise ValueError(
        f"groups has {counted(len(clusters), 'group')}, and select needs {_LEAST_INDEPENDENT} "
        "independent ones. To ask about these groups alone, leave groups out and name the column "
        "in categorical."
    )


def _response(table: Prepared) -> np.ndarray:
    """The target as the networks predict it, (row, output)."""
    classes = len(table.target.classes or ())
    return np.eye(classes)[table.y] if classes > 2 else table.y[:, None].astype(float)


def _repeats(table: Prepared) -> list[str]:
    """A note if many rows are copies, which the tests would count as fresh evidence."""
    repeats = int(pd.DataFrame(table.X).assign(y=table.y).duplicated().sum())
    declared = table.groups is not None or table.weights is not None
    if declared or repeats <= _REPEATED_SHARE * len(table.y):
        return []
    return [
        f"{counted(repeats, 'row')} repeat an earlier row exactly. If they are copies and not "
        "separate cases, the rate does not hold: remove them, or give groups."
    ]
