"""Runs tasks on worker processes or a cluster, one thread each."""

from fexframe.workers.runtime import CRASH_REASON, Runtime

__all__ = ["CRASH_REASON", "Runtime"]
