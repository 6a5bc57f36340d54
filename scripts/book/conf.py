"""Sphinx's settings for the site. build.py gathers its pages."""

project = html_title = "ctrlcic"
extensions = ["myst_nb", "sphinx.ext.mathjax", "sphinx-mathjax-offline"]

nb_execution_mode = "off"  # `ctrlcic run` has executed them.
nb_merge_streams = True
myst_enable_extensions = ["amsmath", "dollarmath"]
myst_dmath_double_inline = True  # As in Jupyter.
myst_heading_anchors = 3
smartquotes = False  # It would turn the -- of an option into a dash.
suppress_warnings = ["misc.highlighting_failure"]  # Such a block, as of CSV, is shown plain.

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["book.css"]
html_show_copyright = html_copy_source = False
