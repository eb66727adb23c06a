"""Sources of scans."""

from fexframe import Component, hookimpl


@hookimpl
def fexframe_datasets() -> list[Component]:
    return [
        Component(
            "scans",
            "a scan file, a directory, a manifest, or BU-3DFE, Bosphorus, FRGC or CoMA as shipped",
            "fexframe_plugins.datasets.scans:Scans",
        ),
        Component(
            "people",
            "seeded synthetic subjects with known correspondence",
            "fexframe_plugins.datasets.people:People",
        ),
    ]
