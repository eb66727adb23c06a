"""Discovers the components of installed plugins, without importing their classes."""

import functools
import pkgutil
import sys
from collections import defaultdict
from pathlib import Path

import attrs
import importlib_metadata
import pluggy

from fexframe import hookspecs
from fexframe.errors import ConfigError, PluginError, format_error, format_suggestion
from fexframe.hookspecs import Component
from fexframe.kinds import KINDS, PLURALS
from fexframe.registry.file_loader import get_class_origin, load_classes

_KIND_BY_HOOK = {f"fexframe_{plural}": kind for kind, plural in PLURALS.items()}


@attrs.frozen
class Entry:
    """A declared component, with its kind and its distribution."""

    kind: str
    owner: str
    component: Component

    def load(self) -> type:
        """Import and return the class of the component."""
        target = self.component.target
        if isinstance(target, type):
            return target
        label = f"{self.kind} '{self.component.name}' of {self.owner}"
        try:
            cls = pkgutil.resolve_name(target)
        except (Exception, SystemExit) as error:
            raise PluginError(f"{label} failed to import: {format_error(error)}") from error
        if not isinstance(cls, type):
            raise PluginError(f"{label} names {target}, which is not a class")
        return cls

    def refers_to(self, cls: type) -> bool:
        """Return whether the target is `cls`, without importing any module."""
        target = self.component.target
        if isinstance(target, str):
            module, _, name = target.partition(":")
            return getattr(sys.modules.get(module), name, None) is cls
        return target is cls


@attrs.define
class Registry:
    """The declared components, and an error message for each plugin that failed to load."""

    entries: list[Entry] = attrs.Factory(list)
    failures: list[str] = attrs.Factory(list)

    @property
    def diagnostics(self) -> list[str]:
        """The load failures and name conflicts, one message each."""
        groups = defaultdict(list)
        for entry in self.entries:
            groups[entry.kind, entry.component.name].append(entry)
        return self.failures + [
            _format_name_conflict(group) for group in groups.values() if len(group) > 1
        ]

    @property
    def failure_suffix(self) -> str:
        """The load failures, as a suffix for the error message about an unknown name."""
        return "".join(f" ({failure})" for failure in self.failures)

    def add_plugin(self, plugin: object, owner: str) -> None:
        """Add the components of `plugin` from the distribution `owner`, or none on an error."""
        manager = pluggy.PluginManager(hookspecs.PROJECT)
        manager.add_hookspecs(hookspecs)
        manager.register(plugin, owner)
        for hook in vars(manager.hook).keys() - _KIND_BY_HOOK.keys():
            raise PluginError(f"unknown hook '{hook}'; {format_suggestion(hook, _KIND_BY_HOOK)}")
        if not manager.get_hookcallers(plugin):
            raise PluginError("the module implements no hook; is @fexframe.hookimpl missing?")
        entries = [
            Entry(kind, owner, component)
            for hook, kind in _KIND_BY_HOOK.items()
            for components in getattr(manager.hook, hook)()
            for component in components
        ]
        if not all(isinstance(entry.component, Component) for entry in entries):
            raise PluginError("hooks must return lists of fexframe.Component")
        self.entries += [entry for entry in entries if entry not in self.entries]

    def find_entry(self, kind: str, name: str) -> Entry:
        """Return the unique entry of `kind` named `name`."""
        kind_entries = [entry for entry in self.entries if entry.kind == kind]
        entries = [entry for entry in kind_entries if entry.component.name == name]
        if len(entries) > 1:
            raise PluginError(_format_name_conflict(entries))
        if not entries:
            hint = format_suggestion(name, {entry.component.name for entry in kind_entries})
            raise ConfigError(f"no {kind} is named '{name}'; {hint}{self.failure_suffix}")
        return entries[0]

    def get_registered_name(self, cls: type) -> str:
        """Return the value of `use` that selects `cls`."""
        for entry in self.entries:
            if entry.refers_to(cls):
                return entry.component.name
        return f"{get_class_origin(cls)}:{cls.__qualname__}"


def _format_name_conflict(entries: list[Entry]) -> str:
    owners = " and ".join(entry.owner for entry in entries)
    return f"{entries[0].kind} '{entries[0].component.name}' is declared by both {owners}"


@functools.cache
def get_registry() -> Registry:
    """Return the registry of installed plugins. A load failure affects only its own plugin."""
    registry = Registry()
    for entry_point in importlib_metadata.entry_points(group=hookspecs.PROJECT):
        owner = entry_point.dist.name if entry_point.dist else entry_point.value
        try:
            registry.add_plugin(entry_point.load(), owner)
        except (Exception, SystemExit) as error:
            registry.failures.append(
                f"plugin '{entry_point.name}' of {owner} failed to load: {format_error(error)}"
            )
    return registry


def check_kind(kind: str) -> None:
    """Raise `ConfigError` if `kind` is unknown."""
    if kind not in KINDS:
        raise ConfigError(f"unknown kind '{kind}'; {format_suggestion(kind, KINDS)}")


def register(kind: str, name: str, cls: type) -> None:
    """Register the class `cls` as the component `name` of `kind`, in this process.

    Registering `name` again replaces the class, unless an installed plugin declares it.
    """
    check_kind(kind)
    if not isinstance(cls, type):
        raise PluginError(
            f"register() requires `cls` to be a class, not a {type(cls).__name__} object"
        )
    summary = (cls.__doc__ or "").strip().partition("\n")[0]
    new_entry = Entry(kind, "this program", Component(name, summary, cls))
    entries = get_registry().entries
    for old_entry in list(entries):
        if (old_entry.kind, old_entry.component.name) != (kind, name):
            continue
        if old_entry.refers_to(cls):
            return
        if old_entry.owner != new_entry.owner:
            raise PluginError(_format_name_conflict([old_entry, new_entry]))
        entries.remove(old_entry)
    entries.append(new_entry)


def load_class(kind: str, use: str) -> type:
    """Return the class of `kind` that `use` selects: a registered name or "my_file.py:MyClass"."""
    file, _, name = use.rpartition(":")
    if not file.endswith(".py"):
        return get_registry().find_entry(kind, use).load()
    path = Path(file).resolve()
    if not path.is_file():
        raise ConfigError(f"the {kind}'s file {path} does not exist")
    classes = load_classes(path)
    if name not in classes:
        raise ConfigError(
            f"{path.name} defines no class '{name}'; {format_suggestion(name, classes)}"
        )
    return classes[name]
