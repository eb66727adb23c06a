"""The default matcher."""

from fexframe_plugins.matchers.flow.matcher import Flow

__all__ = ["Flow"]
