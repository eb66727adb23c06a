import json
import os
import re
import shutil
import subprocess

import pytest

import fexframe


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("demo")
    return output_directory, fexframe.demo(output_directory)


def test_demo_runs_both_studies_and_labels_data_synthetic(demo):
    output_directory, results = demo
    assert not any(result.failures for result in results.values())
    accuracies = [row.value for row in results["expression"].results if row.metric == "accuracy"]
    assert min(accuracies) > 0.6  # chance is one in six
    page = (output_directory / "report.html").read_text()
    assert all(text in page for text in ("synthetic", "Expression: matches", "Recognition: "))
    assert "Measurements: movement" in page
    assert len(list(output_directory.glob("measurements/maps/movement/*.ply"))) == 18


def test_init_writes_runnable_starter_and_refuses_overwrite(demo, run_cli, tmp_path):
    study = tmp_path / "study.toml"
    assert run_cli("init", study)[0] == 0
    assert [workload.to_match for workload in fexframe.dry_run(study)] == [
        0,
        0,
    ]  # the demo matched them
    study.write_text("user data")
    assert run_cli("init", study)[0] == 2
    assert study.read_text() == "user data"


MEASUREMENT_PAGE = """<iframe src="report.html" width="360" height="700" onload="
  const page = this.contentDocument;
  document.title = JSON.stringify({
    width: page.documentElement.scrollWidth,
    imageCount: page.images.length,
    failedImageCount: [...page.images].filter(image => !image.naturalWidth).length,
    requests: this.contentWindow.performance.getEntriesByType('resource').length,
  })"></iframe>"""


def test_demo_report_is_self_contained_and_fits_narrow_viewport(demo, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    frame = demo[0] / "frame.html"
    frame.write_text(MEASUREMENT_PAGE)
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync
        --disable-background-networking --disable-component-update --enable-logging=stderr
        --allow-file-access-from-files --dump-dom""".split()  # noqa: SIM905
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    process = subprocess.run(
        [browser, *flags, f"--user-data-dir={tmp_path}", frame.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    page = json.loads(re.search("<title>(.*)</title>", process.stdout)[1])
    assert page["width"] <= 360
    assert page["imageCount"] > 20
    assert (page["failedImageCount"], page["requests"]) == (0, 0)
    assert ":CONSOLE" not in process.stderr  # a blocked request would be logged there too
