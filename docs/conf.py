"""Sphinx's settings for the manual, which `make docs` builds."""

import re
import sys
from pathlib import Path
from typing import Any

import soop

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from docs.reference import write_pages  # noqa: E402

write_pages(HERE / "api")

project, release, copyright = "soop", soop.__version__, "the soop maintainers"
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_copybutton",
    "sphinx_gallery.gen_gallery",
]
default_role = "literal"
myst_heading_anchors = 3
smartquotes = False  # they would curl the quotes of parameter values
toc_object_entries_show_parents = "hide"
autodoc_typehints = "none"  # the docstrings give the types in words
autosummary_generate = False
numpydoc_show_class_members = False
numpydoc_attributes_as_param_list = True
copybutton_exclude = ".linenos, .gp, .go"
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"/(?!public_tables)[^/]*\.py$",  # that one needs tables which soop does not ship
    "download_all_examples": False,
    "within_subsection_order": "FileNameSortKey",
    "write_computation_times": False,
    "min_reported_time": float("inf"),
    "show_signature": False,
}

html_theme = "pydata_sphinx_theme"
html_title = f"soop {release}"
html_show_sourcelink = False
html_theme_options = {"navbar_align": "left", "show_toc_level": 2, "header_links_before_dropdown": 7}
html_sidebars: dict[str, list[str]] = {"changelog": [], "performance": [], "architecture": []}


def escape_attributes_in_shapes(
    app: Any, what: str, name: str, definition: Any, options: Any, lines: list[str]
) -> None:
    """In a type such as "ndarray of shape (n_features_in_,)", reStructuredText would read the name as a link."""
    for number, line in enumerate(lines):
        start, keyword, shape = line.partition(" of ")
        if not line.startswith((" ", ">>>")) and "`" not in shape:
            lines[number] = start + keyword + re.sub(r"(?<=\w)_\b", r"\\_", shape)


def setup(app: Any) -> None:
    app.connect("autodoc-process-docstring", escape_attributes_in_shapes, priority=400)  # before numpydoc
