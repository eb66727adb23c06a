"""The `scans` dataset: directories, manifests, databases and match outputs."""

from fexframe_plugins.datasets.scans.dataset import Scans

__all__ = ["Scans"]
