"""Study files: reading, overriding, and expanding sweeps into variants."""

import csv
import itertools
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs
import tomli_w

from fexframe.components.options import convert_strings, unstructure_options
from fexframe.components.structuring import CommandLineText, Table, merge_config, structure_options
from fexframe.errors import ConfigError, ScanError
from fexframe.io.text import decode_text

DEFAULT_VARIANT = "default"


@attrs.frozen
class Config:
    """A study's tables, and the base directory of their relative paths."""

    tables: Mapping[str, Any]
    base_directory: Path = Path()

    @classmethod
    def from_file(cls, path: Path) -> Config:
        """Return the config in the TOML file `path`."""
        try:
            text = re.sub(r"\r\n?", "\n", decode_text(path.read_bytes(), path))
            return cls(tomllib.loads(text), path.absolute().parent)
        except OSError as error:
            raise ConfigError(f"cannot read the study file {path}: {error.strerror}") from error
        except ScanError as error:
            raise ConfigError(str(error)) from error
        except tomllib.TOMLDecodeError as error:
            raise ConfigError(
                f"{path} is not valid TOML: {error}{_format_toml_hint(error, text)}"
            ) from error

    def apply_overrides(self, overrides: Iterable[str]) -> Config:
        """Return a copy with "KEY=VALUE" `overrides`. A value that is not TOML is a string."""
        tables = self.tables
        for override in overrides:
            tables = merge_config(tables, _parse_override(override))
        return attrs.evolve(self, tables=tables)

    def build_variants[T](self, settings_class: type[T]) -> dict[str, T]:
        """Return a `settings_class` instance, by label, for each combination of sweep values."""
        base = {key: value for key, value in self.tables.items() if key not in ("study", "sweep")}
        axes = structure_options(self.tables.get("sweep", {}), dict[str, dict[str, Table]], "sweep")
        variants = {}
        for combination in itertools.product(*(axis.items() for axis in axes.values() if axis)):
            label = " / ".join(name for name, _ in combination) or DEFAULT_VARIANT
            tables = base
            for _, patch in combination:
                tables = merge_config(tables, patch)
            try:
                variants[label] = structure_options(
                    tables, settings_class, base_directory=self.base_directory
                )
            except ConfigError as error:
                if not combination:
                    raise
                raise ConfigError(f"{error} (in variant '{label}')") from error
        return variants


def format_resolved_config(study: str, variants: Mapping[str, object]) -> str:
    """Return the TOML that reproduces `variants` of `study`, with all defaults and paths."""
    tables = {
        label: convert_strings(unstructure_options(settings))
        for label, settings in variants.items()
    }
    for table in tables.values():
        table.pop("use", None)
    body = (
        tables[DEFAULT_VARIANT] if list(tables) == [DEFAULT_VARIANT] else {"sweep": {"all": tables}}
    )
    return tomli_w.dumps({"study": study, **body})


def _parse_override(override: str) -> Table:
    key, separator, text = (part.strip() for part in override.partition("="))
    if not separator or not key:
        raise ConfigError(f"--set must have the form KEY=VALUE, not '{override}'")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text
    value = convert_strings(value, CommandLineText)
    # As in TOML, a part of the key in "quotes" may contain dots.
    for part in reversed(next(csv.reader([key], delimiter="."))):
        value = {part: value}
    return dict(value)


def _format_toml_hint(error: tomllib.TOMLDecodeError, text: str) -> str:
    """Return advice for `error`, or the invalid line of `text`, with escapes."""
    if "Unescaped" in str(error) or "hex value" in str(error):
        return "; write Windows paths in 'single quotes'"
    if not (position := re.search(r"\(at line (\d+), column \d+\)$", str(error))):
        return ""
    line = text.split("\n")[int(position[1]) - 1]
    return f": {line.strip(' ')[:120]!r}"
