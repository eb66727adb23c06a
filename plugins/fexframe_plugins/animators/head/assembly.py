"""Builds a head from a matched neutral scan, and assembles its posed parts into one mesh."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np

from fexframe.data import Array, Mesh, Registered
from fexframe.geometry import Similarity, fit_similarity, trace_face_contours
from fexframe_plugins.animators.head.eyes import Eye
from fexframe_plugins.animators.head.flip_repair import repair_flipped_triangles
from fexframe_plugins.animators.head.mouth import Mouth
from fexframe_plugins.animators.head.shrinkwrap import project_unsupported_vertices
from fexframe_plugins.animators.head.skin import bake_skin, ensure_colour, estimate_texel_mm
from fexframe_plugins.animators.head.submeshes import TexturedSubmesh, merge_into_atlas


@attrs.frozen(eq=False, slots=False)
class Head:
    """The skin, eyes and mouth of one subject, in the rest pose and the template's frame.

    Attributes:
        transform: From the frame of `neutral` to the template's frame.
        skin: (n, 3) the registered template vertices.
        eyes: The left eye, then the right eye.
    """

    neutral: Registered
    transform: Similarity
    skin: Array
    eyes: tuple[Eye, ...]
    mouth: Mouth

    @functools.cached_property
    def mesh(self) -> Mesh:
        """The textured rest mesh, in the frame of `neutral`. The skin vertices come first."""
        scan = ensure_colour(self.transform.transform_mesh(self.neutral.face.mesh))
        texel_mm = estimate_texel_mm(scan)
        template = self.neutral.template
        skin = bake_skin(
            Mesh(self.skin, template.triangles), scan, texel_mm, trace_face_contours(template)
        )
        eyes = [eye.build_submesh(self.skin, scan, texel_mm) for eye in self.eyes]
        mouth = self.mouth.build_submeshes(self.skin, _estimate_colour_gains(skin, eyes))
        return self.transform.invert().transform_mesh(merge_into_atlas([skin, *eyes, *mouth]))

    def assemble_vertices(
        self,
        skin: Array,
        jaw_transform: Similarity | None = None,
        eyeballs: Sequence[Array] | None = None,
        tongue: Array | None = None,
    ) -> Array:
        """Return all vertices of a pose, with eyelid collisions and flipped triangles resolved.

        Args:
            skin: (n, 3) the posed skin vertices, in the template's frame.
            jaw_transform: Applied to the lower teeth and the tongue. The default is a translation
                derived from the chin.
            eyeballs: The posed vertices of each eyeball. The default is the rest pose.
            tongue: The posed tongue vertices before `jaw_transform`. The default is the rest pose.
        """
        mouth, template = self.mouth, self.neutral.template
        skin = repair_flipped_triangles(
            self.skin, skin, template.triangles, self._resolve_eyelid_collisions
        )
        chin_index = template.feature_points["2.1"]
        # The mentalis muscle raises and protrudes the chin without moving the teeth.
        translation = np.minimum(
            (skin[chin_index] - self.skin[chin_index]) * (1, 0.9, 0.7), (np.inf, 0, 2)
        )
        jaw_transform = jaw_transform or Similarity(translation=translation)
        eyeballs = eyeballs or [eye.eyeball for eye in self.eyes]
        eyes = [
            eye.assemble_vertices(skin, eyeball)
            for eye, eyeball in zip(self.eyes, eyeballs, strict=True)
        ]
        tongue = jaw_transform(mouth.tongue if tongue is None else tongue)
        lower_teeth = jaw_transform(mouth.lower_teeth)
        return np.vstack([skin, *eyes, mouth.assemble_vertices(skin, lower_teeth, tongue)])

    def build_posed_mesh(self, vertices: Array) -> Mesh:
        """Return the mesh in the frame of `neutral`, for `vertices` from `assemble_vertices`."""
        transform = self.transform
        displacement = (vertices - self._rest_vertices) @ transform.rotation / transform.scale
        return self.mesh.moved(self.mesh.vertices + displacement)

    def _resolve_eyelid_collisions(self, skin: Array) -> None:
        for eye in self.eyes:
            eye.resolve_collisions(skin)

    @functools.cached_property
    def _rest_vertices(self) -> Array:
        return self.assemble_vertices(self.skin)


@functools.lru_cache(maxsize=2)
def build_head(neutral: Registered) -> Head:
    """Build the head for the matched scan `neutral`, which may have any frame and unit."""
    template = neutral.template
    contours = trace_face_contours(template)
    transform = fit_similarity(neutral.vertices, template.vertices, scale=None)
    skin, scan = transform.transform_mesh(neutral.mesh), transform.transform_mesh(neutral.face.mesh)
    skin = skin.moved(project_unsupported_vertices(skin, neutral.supported, scan))
    eyes = tuple(Eye.from_contour(contour, skin) for contour in contours.eyes)
    mouth = Mouth.from_contour(contours.mouth, skin.vertices)
    return Head(neutral, transform, skin.vertices, eyes, mouth)


def _estimate_colour_gains(skin: TexturedSubmesh, eyes: Sequence[TexturedSubmesh]) -> Array:
    """Return RGB gains that apply the scan's exposure, and half of its colour cast."""
    highlight = max(np.percentile(submesh.texture[::8, ::8], 97) for submesh in [skin, *eyes])
    eye_pixels = np.vstack([eye.texture.reshape(-1, 3) for eye in eyes])
    white_point = np.percentile(eye_pixels, 97, axis=0) + 1
    exposure = np.clip(highlight / 210, 0.72, 1)
    return np.asarray(exposure * np.sqrt(np.maximum(white_point / white_point.max(), 0.8)))
