"""A persistent gallery: enrols subjects, and identifies or verifies them in photographs.

These are classical research methods, not an access-control product.
"""

from fexframe.gallery.decisions import Identification, Verification, identify, verify
from fexframe.gallery.enrolment import EnrolmentResult, calibrate, enroll
from fexframe.gallery.search import write_reference
from fexframe.gallery.store import Gallery

__all__ = [
    "EnrolmentResult",
    "Gallery",
    "Identification",
    "Verification",
    "calibrate",
    "enroll",
    "identify",
    "verify",
    "write_reference",
]
