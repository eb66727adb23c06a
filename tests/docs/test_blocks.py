"""Runs every documented code block and every example, and asserts their documented results.

The tests are in one file so that they share one process, cache and worker.
"""

import os
import re
import shlex
import shutil
import sysconfig
from pathlib import Path

import pytest

from fexframe.errors import PluginError
from fexframe.geometry.open3d import import_open3d
from fexframe.io.tables import write_table

from .blocks import EXAMPLES, PAGES, ROOT, parse_blocks, parse_commands, parse_example_commands
from .claims import CLAIMS, read_metric, read_rows
from .inputs import write_inputs
from .overrides import EXTRA_OPTIONS, SETUP_COMMANDS, SKIP_REASONS
from .runner import PageRunner, validate_arguments

RATE_METRICS = ("accuracy", "rank_1", "within_10", "coverage")  # one for each bundled study
PAGES_WITH_BLOCKS = PAGES.keys() - {"papers.md"}

# The variant count and substitute dataset of each example that requires a licensed database.
DATABASE_EXAMPLES = {
    "recognition_frgc.toml": (3, "dataset.path=all.csv --set dataset.labels=labels.csv"),
    "recognition_bosphorus.toml": (6, "dataset.path=first.csv --set background.path=last.csv"),
}


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    write_inputs(directory := tmp_path_factory.mktemp("inputs"))
    return directory


@pytest.fixture
def runner(input_directory, tmp_path, monkeypatch):
    shutil.copytree(input_directory, tmp_path, copy_function=os.link, dirs_exist_ok=True)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # each further worker takes seconds to start
    with PageRunner() as runner:
        yield runner


@pytest.mark.parametrize("page", sorted(PAGES_WITH_BLOCKS))
def test_page(page, runner):
    text = PAGES[page].read_text("utf-8")
    assert list(parse_blocks(text))
    if "--matcher icp" in text:
        try:
            import_open3d()
        except PluginError as error:
            pytest.skip(str(error))
    if page in SETUP_COMMANDS:
        runner.run_command(SETUP_COMMANDS[page])
    runner.run_page(text)
    if page in CLAIMS:
        CLAIMS[page](runner)


def run_example(example, runner):
    """Run the command in the comments of `example`, and return its output directory."""
    (command,) = parse_example_commands(EXAMPLES[example].read_text("utf-8"))
    assert f"run examples/{example} " in command
    runner.run_command(command)
    return re.search(r" -o (\S+)", command)[1]


@pytest.mark.parametrize("example", sorted(EXAMPLES.keys() - {*DATABASE_EXAMPLES, "drift.toml"}))
def test_bundled_study_example(example, runner):
    output_directory = run_example(example, runner)
    (rates,) = filter(None, (read_metric(output_directory, metric) for metric in RATE_METRICS))
    assert len(rates) > 1 and max(rates.values()) > 0.99


def test_drift_example_ranks_flow_above_tps(runner):
    output_directory = run_example("drift.toml", runner)
    failure_rates, errors, max_errors = (
        read_metric(output_directory, metric) for metric in ("failed", "error", "worst_subject")
    )
    assert failure_rates == {"flow": 0, "tps": 0}
    assert 0 < errors["flow"] < max_errors["flow"] < errors["tps"] < max_errors["tps"]


@pytest.mark.parametrize("example", DATABASE_EXAMPLES)
def test_database_example(example, runner):
    """Uses two gallery subjects and two background subjects, with both databases' tags."""
    header, scans = ["id", "path", "subject", "expression", "season", "kind"], []
    for path, subject, expression in (row.values() for row in read_rows("scans/manifest.csv")):
        season = "Fall2003" if subject in ("ann", "bob") else "Spring2003"
        kind = "neutral" if expression == "neutral" else "emotion"
        scans.append((Path(path).stem, f"scans/{path}", subject, expression, season, kind))
    for name, subset in {"all": scans, "first": scans[:6], "last": scans[6:]}.items():
        write_table(Path(f"{name}.csv"), header, subset)
    write_table(Path("labels.csv"), ["id", "expression"], [(row[0], row[3]) for row in scans])
    variant_count, overrides = DATABASE_EXAMPLES[example]
    runner.run_command(
        f"fexframe run examples/{example} -o results --set {overrides}"
        " --set dataset.landmarks=scans/landmarks.csv"
        " --set sweep.method.pca.descriptor.drop=0"  # six images have too few components
    )
    rates = read_metric("results", "rank_1")
    assert len(rates) == 2 * variant_count
    assert {rate for variant, rate in rates.items() if variant.startswith("lbp")} == {1}


@pytest.mark.parametrize(
    ("language", "text", "message"),
    [
        ("sh", "fexframe mach scans -o out", "No such command"),
        ("sh", "fexframe match scans -o out --texture", "No such option"),
        ("console", "$ fexframe match scans -o out \\\n  --set stratgy=one-step", "stratgy"),
        ("sh", "fexframe plugins\nfexframe match nowhere -o out  # the second line", "nowhere"),
        ("sh", "fexframe landmarks speech.fap -o out.csv", "status [12]"),
        ("sh", "fexframe run examples/matching.toml --dry-run -o out", "did not write out"),
        ("sh", "fexframe run examples/matching.toml --dry-run -o scans", "did not write scans"),
        ("sh", "echo tcp://ADDRESS", "no scheduler"),
        ("sh", "ls nowhere", "status"),
        ("sh", "# only a comment", "no command"),
        ("sh", "echo SLURMCluster", "no validator"),
        ("python", "SLURMCluster()", "no call"),
        ("sh", "python benchmarks/enrolment.py scans --papers", "--papers"),
        ("sh", "python benchmarks/nothing.py", "nothing.py"),
        ("python", "import fexframe\nfexframe.mach('scans', 'out')", "mach"),
        ("python", "SLURMCluster()\nfexframe.Runtime(address=1)", "address"),
        ('python title="a.py"', "raise SystemExit(3)", "status 3"),
        ("toml", "matcher = { use = 'icp', iteration = 5 }", "iteration"),
        ("toml", 'landmarker = { use = "mediapipe", model = "x" }', "did not match"),
        ("csv", "name,subject\nfirst,ann", "path"),
        ("bash", "fexframe plugins", "cannot be run"),
    ],
)
def test_run_page_rejects_invalid_block(language, text, message, runner):
    with pytest.raises(Exception) as error_info:
        runner.run_page(f"# A page\n\n```{language}\n{text}\n```\n")
    assert re.search(message, str(error_info.value))  # `match` would search the note too
    assert "at line 3" in error_info.value.__notes__[-1]


@pytest.mark.parametrize("markdown", ["```sh\nls\n", "> ```sh\n> ls\n> ```\n", "```sh\nls\n``` \n"])
def test_parse_blocks_rejects_unmatched_fence(markdown):
    with pytest.raises(AssertionError, match="delimiters"):
        list(parse_blocks(markdown))


def test_overrides_and_claims_are_used():
    snippets = [*list_commands(), *(block.text for block in list_blocks())]
    for path in EXAMPLES.values():
        snippets += parse_example_commands(path.read_text("utf-8"))
    for pattern in [*SKIP_REASONS, *EXTRA_OPTIONS]:
        assert any(re.search(pattern, snippet) for snippet in snippets), pattern
    assert CLAIMS.keys() | SETUP_COMMANDS.keys() <= PAGES_WITH_BLOCKS


def test_virtual_scanner_accepts_documented_arguments(shared):
    calls = [shlex.split(line) for line in list_commands() if line.startswith("python ../shared/")]
    assert calls
    for _, script, *arguments in calls:
        validate_arguments(shared / Path(script).relative_to("../shared"), arguments)


def list_blocks():
    return [block for path in PAGES.values() for block in parse_blocks(path.read_text("utf-8"))]


def list_commands():
    shell_blocks = (block for block in list_blocks() if block.language in ("sh", "console"))
    return [line for block in shell_blocks for line in parse_commands(block.text)]
