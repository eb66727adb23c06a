"""Defines a runtime for the benchmarks that measure CPU time."""

from fexframe.workers import Runtime


class InProcessRuntime(Runtime):
    """Runs tasks in this process, so that `time.process_time` includes them."""

    def map(self, function, tasks, label=None, on_crash=None):
        return super().map(function, tasks, label)
