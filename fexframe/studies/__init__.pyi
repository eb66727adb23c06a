from .base import BaseStudy
from .results import ResultRow, StudyResult, VariantResult, WorkEstimate
from .scoreboard import Ranking, Scoreboard
from .section_cache import get_or_render
from .variants import DEFAULT_VARIANT, VariantErrors

__all__ = [
    "DEFAULT_VARIANT",
    "BaseStudy",
    "Ranking",
    "ResultRow",
    "Scoreboard",
    "StudyResult",
    "VariantErrors",
    "VariantResult",
    "WorkEstimate",
    "get_or_render",
]
