"""Records of the files that fexframe wrote, by name and content hash."""

import contextlib
import json
import os
from pathlib import Path

import attrs
import platformdirs

from fexframe.digests import digest
from fexframe.errors import FexframeError, RunError
from fexframe.io.files import write_file

LEDGER_FILE = "outputs.json"
_JOURNAL_FILE = ".fexframe-journal"
_VERSION = 1
_DEFAULT_COMMAND = "run"  # the only command that kept a ledger in 0.1.0


@attrs.define
class DirectoryLedger:
    """`outputs.json`, and a journal of the writes since it was saved, for crash recovery."""

    directory: Path
    command: str
    _hashes: dict[str, set[str]] = attrs.Factory(dict)
    _commands: dict[str, str] = attrs.Factory(dict)
    _is_modified: bool = False

    def load(self) -> bool:
        """Read the ledger and journal. Return False if `outputs.json` is absent or not a ledger."""
        try:
            content = json.loads((self.directory / LEDGER_FILE).read_bytes())
            if content["format"] > _VERSION and "outputs" in content:
                raise FexframeError(
                    f"{self.directory / LEDGER_FILE} has format {content['format']}; "
                    "upgrade fexframe to write in that directory"
                )
            hashes = {name: {file_hash} for name, file_hash in content["outputs"].items()}
            self._hashes, self._commands = hashes, dict(content.get("commands", {}))
            is_valid = True
        except OSError, ValueError, KeyError, TypeError, AttributeError:
            is_valid = False
        for line in _read_lines(self.directory / _JOURNAL_FILE):
            with contextlib.suppress(ValueError, TypeError):  # a crash can truncate a line
                name, file_hash, command = json.loads(line)
                self._hashes.setdefault(name, set()).add(file_hash)
                self._commands[name] = command
        return is_valid

    def save(self) -> None:
        """Merge the journal into `outputs.json`, if this run changed anything."""
        if not self._is_modified:
            return
        hashes = {name: self._select_hash(name) for name in sorted(self._hashes)}
        commands = {name: self._commands.get(name, _DEFAULT_COMMAND) for name in hashes}
        content = {"format": _VERSION, "outputs": hashes, "commands": commands}
        write_file(self.directory / LEDGER_FILE, json.dumps(content, indent=2))
        (self.directory / _JOURNAL_FILE).unlink(missing_ok=True)

    def get_hashes(self, name: str) -> set[str]:
        """Return the hashes that `name` may have if it is unedited."""
        return self._hashes.get(name, set())

    def list_names(self) -> list[str]:
        """Return the names that `command` wrote."""
        owners = {name: self._commands.get(name, _DEFAULT_COMMAND) for name in self._hashes}
        return sorted(name for name, owner in owners.items() if owner == self.command)

    def add_hash(self, name: str, file_hash: str) -> None:
        """Record that `name` is about to be replaced by content with `file_hash`."""
        # The first write also journals adopted files, which `outputs.json` does not list yet.
        names = [name] if self._is_modified else {name, *self.list_names()}
        entries = [
            [key, old_hash, self.command] for key in names for old_hash in self.get_hashes(key)
        ]
        entries.append([name, file_hash, self.command])
        try:
            _append_lines(self.directory / _JOURNAL_FILE, list(map(json.dumps, entries)))
        except OSError as error:
            raise RunError(f"cannot write in {self.directory}: {error.strerror}") from error
        self._hashes.setdefault(name, set()).add(file_hash)
        self._is_modified = True

    def confirm_hash(self, name: str, file_hash: str) -> None:
        """Record that `name` now has `file_hash`."""
        self._hashes[name], self._commands[name] = {file_hash}, self.command

    def remove_name(self, name: str) -> None:
        """Delete the record of `name`."""
        self._is_modified |= self._hashes.pop(name, None) is not None

    def _select_hash(self, name: str) -> str:
        hashes = self._hashes[name]
        with contextlib.suppress(OSError):
            if len(hashes) > 1 and (current_hash := digest(self.directory / name)) in hashes:
                return current_hash
        return min(hashes)


@attrs.frozen
class FileLedger:
    """For each path in `directory`, a list of written hashes in the user's state directory."""

    directory: Path

    def get_hashes(self, name: str) -> set[str]:
        """Return the hashes that `name` may have if it is unedited."""
        return set(_read_lines(self._get_record_path(name)))

    def add_hash(self, name: str, file_hash: str) -> None:
        """Record `file_hash`. On failure the next run finds `name` unrecorded, which is safe."""
        path = self._get_record_path(name)
        with contextlib.suppress(OSError):
            if file_hash not in self.get_hashes(name):
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
                _append_lines(path, [file_hash])

    def confirm_hash(self, name: str, file_hash: str) -> None:
        """Do nothing: earlier hashes stay valid, so that concurrent writers need no lock."""

    def _get_record_path(self, name: str) -> Path:
        key = digest(os.path.normcase(self.directory.resolve() / name))
        return platformdirs.user_state_path("fexframe") / f"outputs-v{_VERSION}" / key


def _read_lines(path: Path) -> list[str]:
    try:
        return list(filter(None, path.read_text("ascii", "replace").splitlines()))
    except OSError:
        return []


def _append_lines(path: Path, lines: list[str]) -> None:
    with path.open("a", encoding="ascii") as file:
        file.write("".join(f"\n{line}" for line in lines))  # ends any truncated line first
