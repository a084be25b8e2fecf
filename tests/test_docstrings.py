"""The public docstrings have their sections, and their examples are true."""

import contextlib
import doctest
import inspect

import pytest

import pp_stonet as ps

# In the order in which they run. Later examples use the names that earlier ones made.
FIRST = ["fit", "post_stonet"]
PUBLIC = {name: getattr(ps, name) for name in [*FIRST, *ps.__all__]} | {
    f"{owner.__name__}.{name}": method
    for owner in (ps.Fit, ps.Model)
    for part in owner.__mro__
    for name, method in vars(part).items()
    if callable(method) and name[0] != "_"
}
del PUBLIC["plots"], PUBLIC["pretrained"]
PUBLIC |= {f"plots.{name}": getattr(ps.plots, name) for name in ps.plots.__all__}
PUBLIC["from_function"] = ps.pretrained.from_function  # the other two need PyTorch


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - {"Fit"}))
def test_it_has_an_example_and_says_what_it_returns(name):
    value = PUBLIC[name]
    assert ">>> " in value.__doc__.partition("Examples:")[2]
    if inspect.isfunction(value) and inspect.signature(value).return_annotation is not None:
        assert "Returns:" in value.__doc__


@pytest.mark.slow
def test_the_examples_give_what_they_show(tmp_path):
    names, runner = {}, doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    with contextlib.chdir(tmp_path):
        for name, value in PUBLIC.items():
            example = doctest.DocTestParser().get_doctest(value.__doc__, names, name, None, 0)
            runner.run(example, clear_globs=False)
            names = example.globs
    assert (runner.failures, runner.tries > len(PUBLIC)) == (0, True)
