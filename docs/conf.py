"""Sphinx's settings: sphinx-build -W docs build/site"""

from importlib import metadata

project, release = "cmf-core", metadata.version("cmf-core")
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
html_theme, html_title, html_show_copyright = "furo", "cmf-core", False
default_role = "literal"
myst_enable_extensions, myst_heading_anchors = ["dollarmath"], 3
autodoc_typehints, toc_object_entries_show_parents = "none", "hide"
numpydoc_show_class_members = numpydoc_class_members_toctree = False


def is_inherited_from_scikit_learn(app, what, name, member, skip, options):
    return skip or getattr(member, "__module__", "").startswith("sklearn") or None


def setup(app):
    app.connect("autodoc-skip-member", is_inherited_from_scikit_learn)
