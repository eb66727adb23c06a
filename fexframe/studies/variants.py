"""Runs the variants of a study so that each can fail without the others."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping

from fexframe.config import DEFAULT_VARIANT as DEFAULT_VARIANT
from fexframe.errors import Failure, FexframeError, PluginError, RunError


class VariantErrors(dict[str, Failure]):
    """The failures of variants, by label."""

    first_error: Exception | None = None

    @contextlib.contextmanager
    def isolate(self, *labels: str, error_type: type[Exception] = Exception) -> Iterator[None]:
        """Record an `error_type` as the failure of `labels`. A `RunError` stops the run."""
        try:
            yield
        except RunError:
            raise
        except error_type as error:
            self.first_error = self.first_error if self else error
            self.update(dict.fromkeys(labels, Failure.from_error(error)))

    def run_each[Result](
        self,
        labels: Iterable[str],
        function: Callable[[str], Result],
        error_type: type[Exception] = Exception,
    ) -> dict[str, Result]:
        """Return `function(label)` for each of `labels` for which it raises no `error_type`."""
        results = {}
        for label in labels:
            with self.isolate(label, error_type=error_type):
                results[label] = function(label)
        return results

    def prepare_each[Result](
        self, labels: Iterable[str], function: Callable[[str], Result]
    ) -> dict[str, Result]:
        """Like `run_each` of `function` over `labels`, but a user's error stops all variants."""
        return self.run_each(labels, function, PluginError)

    def raise_if_all_failed(self, variants: Mapping[str, object]) -> None:
        """Raise the first failure if every one of `variants` has failed."""
        if self.keys() >= variants.keys():
            label, failure = next(iter(self.items()))
            if len(variants) == 1 and isinstance(self.first_error, FexframeError):
                raise self.first_error
            message = f"no variant could be run; '{label}': {failure.reason}"
            raise FexframeError(message) from self.first_error

    def format_lines(self) -> list[str]:
        """Return one line for each failure."""
        return [f"variant '{label}': {failure.reason}" for label, failure in self.items()]
