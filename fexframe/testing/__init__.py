"""Named checks of a component's contract, run on synthetic subjects.

`check("matcher", "icp").assert_passed()` is a complete test, as is `fexframe plugins check`.
"""

from fexframe.testing.runner import CheckReport, CheckResult, check, list_checks

__all__ = ["CheckReport", "CheckResult", "check", "list_checks"]
