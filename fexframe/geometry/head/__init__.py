"""The built-in template.

`fexframe.io.templates.load_template` reads it from `average.npz`. The repository's
`tools/make_head` generates its topology.
"""

from pathlib import Path

BUILT_IN_TEMPLATE_PATH = Path(__file__).with_name("average.npz")
