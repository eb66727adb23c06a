"""Kills, crashes and full disks."""

import contextlib
import functools
import os
import pickle
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from fexframe.io.files import write_file
from fexframe.workers import CRASH_REASON, Runtime, processes
from fexframe.workers.serialisation import serialise_work

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def send_sigint(process):
    os.killpg(process.pid, signal.SIGINT)


@pytest.mark.parametrize(("stop_process", "jobs"), [(psutil.Process.kill, 1), (send_sigint, 2)])
def test_interrupted_match_resumes_to_identical_files(
    project, expected_match_files, stop_process, jobs
):
    (project.root / "block3").touch()
    process = project.start_python("-m", "fexframe", *project.build_arguments(jobs=jobs))
    project.wait_until(
        lambda: 3 in dict(project.read_calls()) and project.create_runtime().cache.usage()[0] == 3
    )
    workers = process.children(recursive=True)
    stop_process(process)
    project.wait_until(lambda: process.poll() is not None and all(map(has_exited, workers)))
    if stop_process is send_sigint:
        assert process.returncode == 130
        progress_lines = process.stderr.read().splitlines()[3:]  # after the summary of labels
        assert all(line.startswith("Matching") for line in progress_lines)
    results = project.match_scans("reloaded", project.root / "out").values()
    expected_failure = ("failed", "the run did not finish; run it again", None)
    assert [(result.status, result.reason, result.path) for result in results] == [
        expected_failure
    ] * 4

    project.pop_matched_indices()
    (project.root / "block3").unlink()
    (project.root / "out/.fexframe-0123456789abcdef.partial").write_text("partial mesh")
    project.match_scans()
    assert project.pop_matched_indices() == [3]
    assert project.read_files() == expected_match_files


def test_sigint_during_worker_start_prints_no_traceback(project):
    process = project.start_python("-m", "fexframe", *project.build_arguments(jobs=2))
    project.wait_until(lambda: len(process.children()) >= 3)  # two of them track semaphores
    workers = process.children()
    send_sigint(process)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    project.wait_until(lambda: all(map(has_exited, workers)))


def test_resumed_match_ignores_own_meshes_in_scan_directory(project):
    (project.scans / "manifest.csv").unlink()

    def raise_interrupt(label, completed_count, total):
        if completed_count == 3:
            raise KeyboardInterrupt

    options = {"out": "scans/out", "dataset": {"landmarks": project.scans}}
    with pytest.raises(KeyboardInterrupt):
        project.match_scans(runtime=Runtime(1, progress=raise_interrupt), **options)
    assert list(project.scans.glob("out/*.ply"))
    assert len(project.match_scans(**options)) == 4


@pytest.mark.parametrize("jobs", [1, 2])
def test_worker_crash_fails_only_its_scan(project, expected_match_files, jobs):
    (project.root / "crash1").touch()
    results = project.match_scans(runtime=project.create_runtime(jobs))
    assert {name: result.reason for name, result in results.items() if not result.path} == {
        "ann_anger": CRASH_REASON
    }
    assert [index for index in project.pop_matched_indices() if index != 1] == [0, 2, 3]
    (project.root / "crash1").unlink()
    project.match_scans()
    assert project.pop_matched_indices() == [1]
    assert project.read_files() == expected_match_files


def test_workers_follow_working_directory(tmp_path, monkeypatch):
    def get_working_directory(_):
        return os.path.realpath(".")

    list(Runtime(1).map(get_working_directory, [0], on_crash=str))
    monkeypatch.chdir(tmp_path)
    assert list(Runtime(1).map(get_working_directory, [0], on_crash=str)) == [
        str(tmp_path.resolve())
    ]


def test_full_disk_raises_and_leaves_no_partial_file(project):
    project.match_scans()
    original_files = project.read_files()
    script = (
        "import resource, sys; from fexframe.cli import main\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)); main(sys.argv[1:])"
    )
    process = project.start_python("-B", "-c", script, *project.build_arguments())
    (message,) = process.communicate()[1].splitlines()[3:]  # after the summary of labels
    assert process.returncode == 2
    assert message.startswith("error: cannot write")
    assert project.read_files() == original_files


def test_write_file_retries_if_partial_file_is_removed(tmp_path, monkeypatch):
    replace, removed = os.replace, []

    def remove_then_replace(source, target):
        if not removed:
            removed.append(os.unlink(source))  # noqa: PTH108
        replace(source, target)

    monkeypatch.setattr(os, "replace", remove_then_replace)
    write_file(tmp_path / "a.txt", "complete")
    assert removed
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "complete")]


def test_concurrent_scripts_without_main_guard_share_cache(project, expected_match_files):
    script = project.root / "script.py"
    script.write_text(
        "import sys, fexframe\n"
        f"fexframe.match('scans', sys.argv[1], matcher={project.matcher!r},"
        " runtime=fexframe.Runtime(1))\n"
    )
    (project.root / "block0").touch()
    processes = [project.start_python(script, out) for out in ("one", "two")]
    project.wait_until(lambda: len(project.read_calls()) == 2)  # both now work on the same entry
    (project.root / "block0").unlink()
    assert [(process.communicate()[1], process.returncode) for process in processes] == [
        ("", 0)
    ] * 2
    assert project.read_files("one") == project.read_files("two") == expected_match_files
    assert len(project.read_files("cache")) == 4


def test_worker_detects_crash_after_idle_timeout(monkeypatch):
    monkeypatch.setattr(processes, "_IDLE_TIMEOUT_SECONDS", 0.1)
    worker = processes.Worker()
    first_pid = pickle.loads(worker.run(serialise_work(os.getpid), Path.cwd()))
    while psutil.pid_exists(first_pid):
        time.sleep(0.05)
    with ThreadPoolExecutor(1) as thread, contextlib.ExitStack() as cleanup:
        cleanup.callback(worker.kill)
        crash_future = thread.submit(
            worker.run, serialise_work(functools.partial(os._exit, 1)), Path.cwd()
        )
        assert isinstance(pickle.loads(crash_future.result(timeout=120)), processes.Crash)
