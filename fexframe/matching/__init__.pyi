from .landmark_cache import LandmarkTask, build_landmark_tasks
from .plan import MatchPlan
from .report import IMAGES_OMITTED, build_match_sections, collect_suspect_ids
from .results import Match, ScanFailure
from .settings import MatchSettings, extract_match_settings

__all__ = [
    "IMAGES_OMITTED",
    "LandmarkTask",
    "Match",
    "MatchPlan",
    "MatchSettings",
    "ScanFailure",
    "build_landmark_tasks",
    "build_match_sections",
    "collect_suspect_ids",
    "extract_match_settings",
]
