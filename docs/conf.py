"""Sphinx's settings. The build needs no network."""

import pp_stonet

project = "pp-stonet"
release = pp_stonet.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False

myst_heading_anchors = 3  # the anchors that a git host makes, so that one link serves both
smartquotes = False  # the quotes in docstrings are Python's, to be copied

default_role = "literal"  # docstrings mark code with single backticks
add_module_names = False  # the modules that define the result classes are not public
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # most arguments take many types, which the docstrings list
napoleon_use_param = False  # arguments that share a description stay on one line
# As a plain section, since napoleon would take any text before a colon for a type.
napoleon_custom_sections = ["Returns"]
