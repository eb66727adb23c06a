"""A gallery's eye finder, descriptor and distance, which are fixed at its creation."""

from typing import Literal

import attrs

from fexframe.components.factory import create, slot
from fexframe.kinds import Descriptor
from fexframe.recognition.needs import requires_scan
from fexframe.recognition.settings import EyeDetectionSettings, ScoringMethod
from fexframe.registry.discovery import get_registry


@attrs.frozen(kw_only=True, slots=False)
class GalleryMethod(EyeDetectionSettings):
    """A texture descriptor and a distance. A subject's score is that of their nearest image.

    Attributes:
        distance: By default "chi-square" for `lbp`, and "cosine" for any other descriptor.
        relative: As in the recognition study. It applies only to chi-square.
    """

    descriptor: Descriptor = slot("descriptor", "lbp", grid=[12, 10], weighting=0.5)
    distance: Literal["chi-square", "cosine", "euclidean"] | None = None
    relative: bool = True

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if requires_scan(self.descriptor.needs) or self.descriptor.needs.neutral:
            name = get_registry().get_registered_name(type(self.descriptor))
            raise ValueError(
                f"a gallery's descriptor must accept photographs, but '{name}' requires scans"
            )

    def build_scoring_method(self) -> ScoringMethod:
        """Return the descriptor with a nearest-neighbour classifier of `distance`."""
        is_lbp = get_registry().get_registered_name(type(self.descriptor)) == "lbp"
        distance = self.distance or ("chi-square" if is_lbp else "cosine")
        return ScoringMethod(
            descriptor=self.descriptor,
            classifier=create("classifier", "nearest", distance=distance),
            relative=self.relative and distance == "chi-square",
        )
