"""The documentation's prose, navigation and generated pages agree with the code."""

import html
import inspect
import pkgutil
import re
import runpy
import shlex

import mkdocs.commands.build
import mkdocs.config
import pytest
import typer

import fexframe
from fexframe.cli import build_app
from fexframe.components.reference import list_components

from .blocks import PAGES, ROOT, parse_blocks
from .runner import validate_arguments

TEXTS = {name: path.read_text("utf-8") for name, path in PAGES.items()}


def find_matches(pattern, text):
    """Return all matches of `pattern` in `text`, and assert that there is at least one."""
    matches = re.findall(pattern, text, re.MULTILINE)
    assert matches, f"no match for {pattern}"
    return matches


def find_code_spans(pattern):
    """Return the page name and the tokens of each inline code span that matches `pattern`."""
    spans = [
        (page, shlex.split(span))
        for page, text in TEXTS.items()
        for span in re.findall(f"`{pattern}`", text)
    ]
    assert spans, f"no match for {pattern}"
    return spans


def list_first_column_names(markdown):
    return find_matches(r"\w+", " ".join(find_matches(r"^\| (`.+?`) \|", markdown)))


def test_find_functions_reject_unmatched_pattern():
    with pytest.raises(AssertionError, match="no match"):
        find_matches("absent", "text")
    with pytest.raises(AssertionError, match="no match"):
        find_code_spans("(no-such-span)")


def test_inline_commands_exist():
    """An inline command may omit its arguments."""
    app = typer.main.get_command(build_app())
    for page, tokens in find_code_spans(r"fexframe\s([^`]+)"):
        command, arguments = app, tokens
        while arguments and arguments[0] in getattr(command, "commands", ()):
            command, arguments = command.commands[arguments[0]], arguments[1:]
        options = {"--help"}.union(*(param.opts + param.secondary_opts for param in command.params))
        assert command is not app or tokens[0] in options, (page, tokens)
        assert {token for token in arguments if token.startswith("-")} <= options, (page, tokens)


def test_inline_benchmark_commands_have_valid_arguments():
    for _, (script, *arguments) in find_code_spans(r"python\s(benchmarks/[^`]+)"):
        validate_arguments(ROOT / script, arguments)


def test_inline_python_names_exist():
    for _, (name,) in find_code_spans(r"(fexframe(?:\.\w+)+)(?:\([^`]*\))?"):
        pkgutil.resolve_name(name)


def test_inline_paths_exist():
    pattern = r"((?:fexframe|fexframe_plugins|plugins|examples|benchmarks|tests)/[\w./]*)"
    missing_paths = [
        (page, path)
        for page, (path,) in find_code_spans(pattern)
        if not any((root / path).exists() for root in (ROOT, ROOT / "plugins"))
    ]
    assert missing_paths == [("plugins.md", "tests/test_my_motion.py")]  # in a generated plugin


def test_python_page_lists_exactly_the_public_names():
    text = TEXTS["python.md"]
    assert set(list_first_column_names(text)) <= set(fexframe.__all__)
    assert set(fexframe.__all__) <= set(find_matches(r"`(\w+)`", text))


def test_command_functions_take_only_inputs_and_output_by_position():
    table = TEXTS["python.md"].partition("## Functions")[2].partition("## ")[0]
    exports = [getattr(fexframe, name) for name in list_first_column_names(table)]
    positional_names = {
        name
        for function in filter(inspect.isfunction, exports)
        for name in inspect.getfullargspec(function).args
    }
    input_names = "scan scans source photo photos subject landmarks study model pipeline gallery"
    assert positional_names == {*input_names.split(), "out", "path"}


def test_papers_page_paths_exist():
    roots = ROOT, ROOT / "fexframe", ROOT / "plugins/fexframe_plugins"
    for row in find_matches(r"^\| (?!Section).+", TEXTS["papers.md"]):
        for path in find_matches("`(.+?)`", row.split("|")[2]):
            assert any((root / path).exists() for root in roots), path


def test_navigation_lists_every_page():
    navigation = find_matches(r" ([\w-]+\.md)$", (ROOT / "mkdocs.yml").read_text("utf-8"))
    pages = TEXTS.keys() - {"README.md", "index.md"}
    assert pages == set(navigation) - {"index.md", "config.md", "catalogue.md", "api.md"}
    for page in pages:
        assert f"({page})" in TEXTS["index.md"] and f"(docs/{page})" in TEXTS["README.md"]


def test_site_builds_with_valid_links_and_code_blocks(tmp_path):
    config = mkdocs.config.load_config(
        str(ROOT / "mkdocs.yml"), strict=True, site_dir=str(tmp_path)
    )
    mkdocs.commands.build.build(config)
    assert (tmp_path / "catalogue.html").exists() and (tmp_path / "config.html").exists()
    for page in TEXTS.keys() - {"README.md"}:
        content = (tmp_path / page).with_suffix(".html").read_text("utf-8")
        rendered_blocks = re.findall("<pre><code[^>]*>(.*?)</code>", content, re.DOTALL)
        expected_blocks = [block.text for block in parse_blocks(TEXTS[page])]
        assert list(map(html.unescape, rendered_blocks)) == expected_blocks, page
    api_page = (tmp_path / "api.html").read_text("utf-8")
    assert all(f'id="fexframe.{name}"' in api_page for name in fexframe.__all__)


def test_generated_pages_describe_every_component_and_option():
    generator = runpy.run_path(str(ROOT / "docs/generate.py"))
    catalogue = "\n".join(generator["build_catalogue_page"]())
    config = "\n".join(generator["build_config_page"]())
    component_names = {entry.component.name for entry in list_components()}
    assert set(find_matches(r"^### (\S+)$", catalogue)) == component_names
    assert "| `size` | an integer | `1024` | Pixels along" in catalogue
    assert '| `strategy` | "two-step" or "one-step" | `"two-step"` |' in config
    descriptions = dict(find_matches(r"^\| `(.+?)` \|.*(?<!\\)\|(.*)\|$", config))
    assert "evaluation.repeats" in descriptions
    assert [key for key, text in descriptions.items() if not text.strip()] == []
