"""Lists the documentation pages and examples, and parses their code blocks."""

import re
import textwrap
from pathlib import Path

import attrs

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLES = {path.name: path for path in sorted(ROOT.glob("examples/*.toml"))}

_FENCE = re.compile(r"^ *(`{3,}|~{3,})(\w*)([^\n]*)\n(.*?)^ *\1$", re.MULTILINE | re.DOTALL)


@attrs.frozen
class Block:
    """A fenced code block. `title` is the name of the file to which it is saved."""

    language: str
    title: str | None
    text: str
    line_number: int


def parse_blocks(markdown):
    fences = list(_FENCE.finditer(markdown))
    delimiter_count = len(re.findall(r"^[ \t>]*(?:```|~~~)", markdown, re.MULTILINE))
    assert delimiter_count == 2 * len(fences), f"{delimiter_count} delimiters, {len(fences)} blocks"
    for fence in fences:
        title = re.search('title="(.+?)"', fence[3])
        line_number = markdown.count("\n", 0, fence.start()) + 1
        yield Block(fence[2], title and title[1], textwrap.dedent(fence[4]), line_number)


def parse_commands(text):
    """Return the logical lines of a shell block, without prompts and comments."""
    lines = re.sub(r" *\\\n *", " ", text).splitlines()
    lines = (re.sub(r"^\$ |(^|\s)#.*", "", line).strip() for line in lines)
    return [line for line in lines if line]


def parse_example_commands(config_text):
    """Return the commands in the comments of a study file."""
    indented_text = "\n".join(re.findall(r"^#   (.*)", config_text, re.MULTILINE))
    return [line for line in parse_commands(indented_text) if line.startswith("fexframe")]
