"""Executes the code blocks of a documentation page in the working directory."""

import argparse
import ast
import contextlib
import inspect
import io
import json
import os
import re
import runpy
import shlex
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from unittest import mock

import attrs
import pytest

import fexframe
from fexframe.cli import main

from .blocks import ROOT, parse_blocks, parse_commands
from .overrides import EXTRA_OPTIONS, SKIP_REASONS

_SHELL_SYNTAX = re.compile(r"[|&;<>$`*]")
_SCHEDULER_TIMEOUT_SECONDS = 240
_BASE_CONFIG = {
    "study": "matching",
    "dataset": {"path": "scans", "landmarks": "scans/landmarks.csv"},
}


@attrs.define
class PageRunner(contextlib.AbstractContextManager):
    """Stores the `namespace` of the Python blocks, and the output of each command."""

    namespace: dict = attrs.Factory(lambda: {"__name__": "__main__"})
    scheduler_address: str | None = None
    _outputs: dict = attrs.Factory(dict)
    _exit_stack: contextlib.ExitStack = attrs.Factory(contextlib.ExitStack)

    def __exit__(self, *_):
        self._exit_stack.close()

    def run_page(self, markdown):
        for block in parse_blocks(markdown):
            try:
                self._run_block(block)
            except Exception as error:
                error.add_note(f"in the block at line {block.line_number}:\n{block.text}")
                raise

    def get_output(self, prefix):
        """Return the output of the last command that starts with `prefix`."""
        return [text for command, text in self._outputs.items() if command.startswith(prefix)][-1]

    def run_command(self, command):
        """Assert that `command` exits with status 0 and writes the path of its `-o` option."""
        if is_skipped(command):
            return _validate_command(command)
        command += "".join(
            f" {options}"
            for pattern, options in EXTRA_OPTIONS.items()
            if re.search(pattern, command)
        )
        if "tcp://" in command:
            assert self.scheduler_address, "the page has started no scheduler"
            command = re.sub(r"tcp://\S+", self.scheduler_address, command)
        if command.endswith("&"):
            return self._start_process(shlex.split(command[:-1]))
        tokens = shlex.split(command)
        previous_versions = {
            tokens[index + 1]: _list_file_versions(tokens[index + 1])
            for index, token in enumerate(tokens)
            if token in ("-o", "--out")
        }
        if tokens[0] == "fexframe" and not _SHELL_SYNTAX.search(command):
            # A subprocess would repeat every import and start new workers.
            status, output = _capture_exit(lambda: main(tokens[1:]))
        else:
            process = subprocess.run(command, shell=True, capture_output=True, text=True)
            status, output = process.returncode, process.stdout + process.stderr
        self._outputs[command] = output
        assert status == 0, f"`{command}` exited with status {status}:\n{output}"
        for path, versions in previous_versions.items():
            assert _list_file_versions(path) - versions, f"`{command}` did not write {path}"
        return None

    def _run_block(self, block):
        if block.title:
            Path(block.title).unlink(missing_ok=True)  # input files are hard links
            Path(block.title).write_text(block.text, "utf-8")
        match block.language:
            case "sh" | "console":
                commands = parse_commands(block.text)
                assert commands, "the block has no command"
                for command in commands:
                    self.run_command(command)
            case "python" if is_skipped(block.text):
                _validate_calls(block.text)
            case "python" if block.title:
                program = "python -m pytest" if block.title.startswith("test_") else "python"
                self.run_command(f"{program} {block.title}")
            case "python":
                exec(block.text, self.namespace)
            case "toml" if is_skipped(block.text):
                with pytest.raises(fexframe.FexframeError, match=r"\.tflite"):
                    _validate_toml(block.text)
            case "toml":
                _validate_toml(block.text)
            case "csv":
                _validate_manifest(block.text)
            case language:
                assert language == "text", f"a block in '{language}' cannot be run; use 'text'"

    def _start_process(self, arguments):
        """Start a background process. A scheduler binds a free port, which replaces the page's."""
        path = Path("scheduler.json")
        if is_scheduler := arguments[:2] == ["dask", "scheduler"]:
            arguments = [*arguments, "--host=127.0.0.1", "--port=0", f"--scheduler-file={path}"]
        process = self._exit_stack.enter_context(subprocess.Popen(arguments))
        self._exit_stack.callback(process.terminate)
        deadline = time.monotonic() + _SCHEDULER_TIMEOUT_SECONDS
        while is_scheduler and not (path.exists() and path.read_text().rstrip().endswith("}")):
            assert process.poll() is None and time.monotonic() < deadline, "no scheduler started"
            time.sleep(0.05)
        if is_scheduler:
            self.scheduler_address = json.loads(path.read_text())["address"]


def is_skipped(text):
    return any(re.search(pattern, text) for pattern in SKIP_REASONS)


def validate_arguments(script, arguments):
    """Run `script` until it has parsed `arguments`. A script without a parser is only imported."""
    parse_args = argparse.ArgumentParser.parse_args

    def parse_and_exit(parser):
        parse_args(parser, arguments)
        sys.exit(0)

    with (
        mock.patch.object(argparse.ArgumentParser, "parse_args", parse_and_exit),
        mock.patch.object(sys, "path", [str(script.parent), *sys.path]),
        mock.patch.dict(os.environ),
    ):
        if "argparse" in script.read_text("utf-8"):
            status, output = _capture_exit(lambda: runpy.run_path(str(script), run_name="__main__"))
            assert status == 0, output
        else:
            runpy.run_path(str(script))
            options = [argument for argument in arguments if argument.startswith("-")]
            assert not options, f"{script.name} takes no options, got {options}"


def _validate_command(command):
    match shlex.split(command):
        case ["make", target, *_]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text("utf-8"), f"no target {target}"
        case ["python", script, *arguments] if script.startswith("benchmarks/"):
            validate_arguments(ROOT / script, arguments)
        case _:  # `test_virtual_scanner_accepts_documented_arguments` validates these
            assert command.startswith("python ../shared/"), f"no validator for `{command}`"


def _validate_calls(source):
    """Bind each call of a `fexframe` attribute in `source` to its signature."""
    call_count = 0
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(ast.Attribute(ast.Name("fexframe"), name), arguments, keywords):
                signature = inspect.signature(getattr(fexframe, name))
                signature.bind(*arguments, **{keyword.arg: None for keyword in keywords})
                call_count += 1
    assert call_count, "the block has no call of the form fexframe.NAME(...)"


def _validate_toml(text):
    """Load `text` as a landmark scheme, animator presets, or a complete or partial study."""
    tables, path = tomllib.loads(text), Path("block.toml")
    path.write_text(text, "utf-8")
    if isinstance(tables.get("landmarks"), dict):
        assert fexframe.create("dataset", "scans", path="scans", scheme=path).records()
    elif "wink" in tables:
        assert list(fexframe.create("animator", "mpeg4", presets=path).expressions()) == ["wink"]
    elif "distances" not in tables:  # its page passes it to `fexframe measure`
        assert fexframe.dry_run({**_BASE_CONFIG, **tables})


def _validate_manifest(text):
    Path("block.csv").write_text(text, "utf-8")
    records = fexframe.create("dataset", "scans", path="block.csv").records()
    assert len(records) == text.count("\n") - 1


def _list_file_versions(root):
    """Return the inode and modification time of each file at or below `root`."""
    stats = (path.stat() for path in [Path(root), *Path(root).rglob("*")] if path.is_file())
    return {(stat.st_ino, stat.st_mtime_ns) for stat in stats}


def _capture_exit(function):
    """Call `function`, which must raise `SystemExit`, and return its status and output."""
    with (
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.redirect_stderr(output),
        pytest.raises(SystemExit) as exit_info,
    ):
        function()
    return exit_info.value.code, output.getvalue()
