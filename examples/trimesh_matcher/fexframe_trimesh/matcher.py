"""trimesh's non-rigid ICP as a matcher."""

import attrs
import trimesh

from fexframe.data import Face, Mesh, Registered, stack_landmarks
from fexframe.geometry import lengths, nearest_anchors

_LANDMARK_WEIGHT = 5.0
_NORMAL_WEIGHT = 0.5


@attrs.frozen
class Amberg:
    """Deforms the source onto the target, which fexframe has superimposed by their landmarks.

    Attributes:
        stiffness: The smoothness weight of each stage.
        iterations: The maximum iteration count of each stage.
        max_distance_mm: A vertex that ends further than this from the scan is unsupported.
    """

    stiffness: tuple[float, ...] = (0.1, 0.03, 0.01)
    iterations: int = attrs.field(default=10, validator=attrs.validators.ge(1))
    max_distance_mm: float = attrs.field(default=3.0, validator=attrs.validators.gt(0))

    def match(self, source: Registered, target: Face) -> Registered:
        anchors = nearest_anchors(stack_landmarks(source.face.landmarks), source.mesh)
        vertices = trimesh.registration.nricp_amberg(
            _convert_mesh(source.mesh),
            _convert_mesh(target.mesh),
            source_landmarks=(anchors.triangle, anchors.weights),
            target_positions=stack_landmarks(target.landmarks),
            steps=[
                [weight, _LANDMARK_WEIGHT, _NORMAL_WEIGHT, self.iterations]
                for weight in self.stiffness
            ],
        )
        closest_points = nearest_anchors(vertices, target.mesh).on(target.mesh.vertices)
        supported = lengths(closest_points - vertices) < self.max_distance_mm
        return Registered(source.template, target, vertices, supported)


def _convert_mesh(mesh: Mesh) -> trimesh.Trimesh:
    # Processing would merge vertices, and so renumber them.
    return trimesh.Trimesh(mesh.vertices.copy(), mesh.triangles, process=False)
