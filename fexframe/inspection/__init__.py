"""Summarises and checks a dataset, before the slower matching."""

from fexframe.inspection.batch import inspect_scans
from fexframe.inspection.results import InspectionResult
from fexframe.inspection.scan_summary import ScanSummary

__all__ = ["InspectionResult", "ScanSummary", "inspect_scans"]
