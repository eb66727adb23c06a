"""A real Dask scheduler and two workers, all started here on 127.0.0.1."""

import importlib.util
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import tomli_w

import fexframe
from fexframe.errors import FexframeError
from fexframe.workers import CRASH_REASON, cluster

distributed = pytest.importorskip("distributed")


@pytest.fixture
def address(project):
    scheduler_file = project.root / "scheduler.json"
    flags = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    project.start_python(
        "-m",
        "distributed.cli.dask_scheduler",
        "--port=0",
        f"--scheduler-file={scheduler_file}",
        *flags,
    )
    project.wait_until(
        lambda: scheduler_file.exists() and scheduler_file.read_text().rstrip().endswith("}")
    )
    scheduler_address = json.loads(scheduler_file.read_text())["address"]
    for _ in range(2):
        project.start_python(
            "-m",
            "distributed.cli.dask_worker",
            scheduler_address,
            "--nthreads=1",
            "--no-nanny",
            *flags,
        )
    with distributed.Client(scheduler_address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=240)
    return scheduler_address


def test_cluster_matches_local_results_and_tolerates_worker_failures(
    project, address, expected_match_files, run_cli
):
    runtime, workers = project.create_runtime(scheduler=address), project.processes[1:]
    (project.root / "block2").touch()
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(project.match_scans, runtime=runtime)
        try:
            project.wait_until(lambda: 2 in dict(project.read_calls()) or future.done())
            busy_pid = psutil.Process(dict(project.read_calls())[2]).ppid()
            (busy_worker,) = (worker for worker in workers if worker.pid == busy_pid)
            busy_worker.kill()
            project.wait_until(lambda: [index for index, _ in project.read_calls()].count(2) == 2)
        finally:
            (project.root / "block2").unlink()
        future.result()
    assert project.read_files() == expected_match_files

    (project.root / "crash1").touch()
    results = project.match_scans("crashed", runtime=project.create_runtime(1, "second", address))
    assert [result.reason for result in results.values()] == [CRASH_REASON, "", "", ""]

    dataset = {"use": "people", "subjects": 1, "expressions": ["anger"], "landmarks": True}
    study = project.build_study(dataset=dataset, landmarks="supplied", matcher="tps")
    (project.root / "study.toml").write_text(tomli_w.dumps(study))
    arguments = "run", project.root / "study.toml", "-o", project.root / "cluster"
    assert run_cli(*arguments, "--scheduler", address)[0] == 0
    fexframe.run(study, project.root / "local", runtime=project.create_runtime(1, "third"))
    assert (
        project.read_files("cluster")["results.csv"] == project.read_files("local")["results.csv"]
    )

    with (
        pytest.raises(FexframeError, match="different versions"),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(cluster, "make_cache_key", lambda stage: "other code")
        list(runtime.map(abs, [1]))

    with pytest.raises(FexframeError, match="lost"):
        for _ in runtime.map(time.sleep, [1] * 10):
            project.processes[0].kill()


def test_unreachable_scheduler_raises_before_output(project, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))  # bound, but not listening
        runtime = project.create_runtime(
            scheduler=f"tcp://127.0.0.1:{reserved_socket.getsockname()[1]}"
        )
        with pytest.raises(FexframeError, match="cannot connect to a Dask scheduler"):
            fexframe.run(project.build_study(), project.root / "out", runtime=runtime)
    assert not (project.root / "out").exists()


def test_missing_dask_extra_is_named(project, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(FexframeError, match=r"\[dask\]"):
        project.create_runtime(scheduler="unused").check_resources()
