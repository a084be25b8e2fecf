"""The advice for a table's model, which leaves out what the model has or could not take."""

from pp_stonet.model.families.base import use
from pp_stonet.model.summand import MEAN
from pp_stonet.spec.description import Remedies
from pp_stonet.spec.outline import Outline
from pp_stonet.terms.group_effects import GroupEffects
from pp_stonet.terms.treatment import Treatment

_IF_INCOMPLETE = "Gaps that depend on the response can cause this even if the model is right."
_IF_TIED = (
    "Many rows share a value: for ratings try family='ordinal', and for a limit of measurement "
    "censored(y, status) in a formula."
)
_IF_GROUPED = "A spread between few groups often causes that: give it a tighter prior with prior=."


def remedies_for(outline: Outline, *, tied: bool, incomplete: bool) -> Remedies:
    """`tied` is whether many responses are equal, and `incomplete` whether gaps are modelled."""
    terms, advice = outline.specification.terms_of(MEAN), dict(outline.family.advice)
    if "adaptive" in advice.get("shape", "") and not (outline.nets() or outline.columns("sigma")):
        # That family reads the size of its noise from a net or from a formula.
        with_formula = f"Try family='adaptive', formula={[*outline.formulas, 'sigma ~ 1']}."
        advice["shape"] = use("student") if outline.family.name != "student" else with_formula
    if tied:
        advice["shape"] = _IF_TIED
    if set(outline.columns()) <= set(outline.columns("psi")):
        advice["zeros_by_terms"] = "Give psi a curve or an interaction of its columns."

    found = Remedies("Check them with ps.kfold.", family=advice, gaps=_IF_INCOMPLETE * incomplete)
    unshrunk = "Write net(..., by={0})"
    if not any(isinstance(term, Treatment) for term in terms):
        unshrunk += ", or if it is a treatment fit with treatment={0!r}"
    found = found._replace(shrunk_factor=f"{unshrunk}.")
    groupings = [x for term in terms if isinstance(term, GroupEffects) for x in term.groupings]
    if not groupings:
        return found
    has_slopes = any(effect.parts for own in groupings for effect in own.effects)
    more = "a curve of its own, as in (bs(x, df=3) | g)" if has_slopes else "a slope, as in (x | g)"
    return found._replace(diverging=_IF_GROUPED, grouped=f"give each group {more}")
