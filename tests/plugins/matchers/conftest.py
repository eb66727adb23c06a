import attrs
import numpy as np
import pytest

from fexframe.components.factory import create
from fexframe.data import Face, Mesh, Registered
from fexframe.geometry.frames import normalise_pose
from fexframe.geometry.head.transfer import transfer_annotations
from fexframe.geometry.surface import compute_vertex_areas, lengths
from fexframe.io.templates import load_template


@attrs.frozen
class GroundTruthScan:
    """An upright synthetic scan, and the ground-truth positions of the template's vertices."""

    face: Face
    truth: np.ndarray

    def get_true_match(self):
        return Registered(load_template(), self.face, self.truth, np.ones(len(self.truth), bool))

    def compute_error(self, vertices, vertex_mask=True):
        weights = compute_vertex_areas(self.truth, load_template().triangles) * vertex_mask
        return np.average(lengths(vertices - self.truth), weights=weights)

    def replace_mesh(self, mesh):
        return attrs.evolve(self, face=Face(mesh, self.face.landmarks))

    def remove_colour(self):
        return self.replace_mesh(Mesh(self.face.mesh.vertices, self.face.mesh.triangles))

    def set_uniform_colour(self):
        mesh = self.face.mesh
        grey = np.full(mesh.vertices.shape, 192, np.uint8)
        return self.replace_mesh(Mesh(mesh.vertices, mesh.triangles, colours=grey))

    def unweld_triangles(self):
        """Return the scan with no shared vertices, and a third of its triangles reversed."""
        mesh = self.face.mesh
        corners, uv = mesh.vertices[mesh.triangles], mesh.uv.copy()
        corners[::3], uv[::3] = corners[::3, ::-1].copy(), uv[::3, ::-1].copy()
        triangles = np.arange(mesh.triangles.size).reshape(-1, 3)
        return self.replace_mesh(Mesh(corners.reshape(-1, 3), triangles, uv, mesh.textures))

    def cut_hole(self):
        """Return the scan with a hole in one cheek, and the mask of template vertices in it."""
        mesh, cheek = self.face.mesh, self.truth[lengths(self.truth - (42, -40, 5)).argmin()]
        triangle_mask = (lengths(mesh.vertices - cheek) > 14)[mesh.triangles].all(1)
        return self.replace_mesh(mesh.keeping(triangle_mask)), lengths(self.truth - cheek) < 9


@pytest.fixture(scope="session")
def upper_face():
    """A user's template that ends above the mouth."""
    head = load_template()
    points = head.face.landmarks
    triangle_mask = (head.vertices[:, 1] > points["nose_base"][1] - 5)[head.triangles].all(1)
    vertex_indices, triangles = np.unique(head.triangles[triangle_mask], return_inverse=True)
    landmarks = {name: point for name, point in points.items() if "eye" in name or "nose" in name}
    return transfer_annotations(
        head, Face(Mesh(head.vertices[vertex_indices], triangles.reshape(-1, 3)), landmarks)
    )


@pytest.fixture(scope="session")
def scans():
    """One subject's neutral and surprise scans."""
    dataset = create("dataset", "people", subjects=1, expressions=["surprise"], landmarks=True)
    results = []
    for source in (record.scan for record in dataset.records()):
        face, frame = normalise_pose(
            Face(source.mesh(), source.landmarks()), load_template().face.landmarks
        )
        results.append(GroundTruthScan(face, frame(source.truth().vertices)))
    return results
