"""Damaged and mislabelled copies of scans, on which the match status is evaluated."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import attrs
import cv2
import numpy as np

from fexframe.data import Landmarks, Mesh, Record, Scan, stack_landmarks
from fexframe.geometry import lengths, nearest_anchors
from fexframe.matching import Match

type Damage = Callable[[Mesh, Landmarks, np.random.Generator], Mesh]

WRONG_NEUTRAL, MIRRORED, WRONG_LANDMARKS = "wrong neutral", "mirrored", "wrong mouth landmarks"


def remove_half(mesh: Mesh, points: Landmarks, random: np.random.Generator) -> Mesh:
    offsets = random.choice([-1, 1]) * (mesh.vertices[:, 0] - points["nose_tip"][0])
    return mesh.keeping((offsets < 8)[mesh.triangles].all(1))


def occlude_mouth(mesh: Mesh, points: Landmarks, _random: np.random.Generator) -> Mesh:
    """Return `mesh` with a dome 30 mm high over the mouth, textured from another region."""
    weights = 1 - (lengths(mesh.vertices - points["lower_lip_bottom"]) / 50) ** 2
    mesh = mesh.moved(mesh.vertices + np.outer(30 * np.sqrt(weights.clip(0)), [0, 0, 1]))
    if not mesh.textures:
        return mesh
    dome_mask = (weights > 0)[mesh.triangles].any(1)[:, None, None]
    return attrs.evolve(mesh, uv=np.where(dome_mask, mesh.uv * (1, 0.3) + (0, 0.72), mesh.uv))


def add_noise(mesh: Mesh, _points: Landmarks, random: np.random.Generator) -> Mesh:
    return mesh.moved(mesh.vertices + random.normal(0, random.uniform(0.2, 3), mesh.vertices.shape))


def cut_holes(mesh: Mesh, _points: Landmarks, random: np.random.Generator) -> Mesh:
    centres = mesh.vertices[random.choice(len(mesh.vertices), 6)]
    kept_mask = lengths(mesh.vertices[:, None] - centres).min(1) > 8
    return mesh.keeping(kept_mask[mesh.triangles].all(1))


def mirror_mesh(mesh: Mesh, _points: Landmarks, _random: np.random.Generator) -> Mesh:
    return mesh.moved(mesh.vertices * (-1, 1, 1)).reversed()


def shift_texture(mesh: Mesh, _points: Landmarks, random: np.random.Generator) -> Mesh:
    angle, distance = random.uniform(0, 2 * np.pi), random.uniform(3, 10) / 250
    return attrs.evolve(mesh, uv=mesh.uv + distance * np.array([np.cos(angle), np.sin(angle)]))


def flip_texture(mesh: Mesh, _points: Landmarks, _random: np.random.Generator) -> Mesh:
    return attrs.evolve(mesh, uv=mesh.uv * (1, -1) + (0, 1))


def blur_texture(mesh: Mesh, _points: Landmarks, random: np.random.Generator) -> Mesh:
    texture = cv2.GaussianBlur(mesh.textures[0], None, random.uniform(1, 4))
    return attrs.evolve(mesh, textures=(texture,))


def underexpose_texture(mesh: Mesh, _points: Landmarks, random: np.random.Generator) -> Mesh:
    texture = cv2.convertScaleAbs(mesh.textures[0], alpha=random.uniform(0.03, 0.2))
    return attrs.evolve(mesh, textures=(texture,))


def overexpose_texture(mesh: Mesh, _points: Landmarks, random: np.random.Generator) -> Mesh:
    texture = cv2.convertScaleAbs(mesh.textures[0], alpha=random.uniform(2, 4))
    return attrs.evolve(mesh, textures=(texture,))


SHAPE_DAMAGE: dict[str, Damage | None] = {
    "half a face": remove_half,
    "occluded mouth": occlude_mouth,
    "noise": add_noise,
    "holes": cut_holes,
    MIRRORED: mirror_mesh,
    WRONG_LANDMARKS: None,
    WRONG_NEUTRAL: None,
}
TEXTURE_DAMAGE: dict[str, Damage | None] = {
    "shifted texture": shift_texture,
    "flipped texture": flip_texture,
    "blurred texture": blur_texture,
    "dark texture": underexpose_texture,
    "overexposed texture": overexpose_texture,
}


@attrs.frozen
class DamagedScan:
    """The `scan` with the damage `kind`. `points` are its landmarks before the damage."""

    scan: Scan
    kind: str
    points: Landmarks
    seed: int

    def mesh(self) -> Mesh:
        mesh, apply_damage = self.scan.mesh(), (SHAPE_DAMAGE | TEXTURE_DAMAGE)[self.kind]
        random = np.random.default_rng(self.seed)
        return apply_damage(mesh, self.points, random) if apply_damage else mesh

    def landmarks(self) -> Landmarks:
        """Return mouth landmarks that are 15 to 30 mm too low, for that kind of damage alone."""
        if self.kind != WRONG_LANDMARKS:
            return {}
        mesh, offset = self.scan.mesh(), np.random.default_rng(self.seed).uniform(15, 30)
        names = [name for name in self.points if "mouth" in name or "lip" in name]
        anchors = nearest_anchors(stack_landmarks(self.points, names) - (0, offset, 0), mesh)
        return dict(zip(names, anchors.on(mesh.vertices), strict=True))

    def paths(self) -> tuple[Path, ...]:
        return self.scan.paths()

    def digest(self) -> str:
        return f"{self.scan.digest()} {self.kind} {self.seed}"


def generate_damaged_records(matches: Sequence[Match], has_colour: bool) -> Iterator[Record]:
    """Yield each subject's neutral, and one expression with each kind of damage.

    The tags `damage` and `original` hold the kind and the id of the undamaged scan.
    """
    random = np.random.default_rng(1)
    matches = sorted(matches, key=lambda match: match.record.id)
    neutrals = [match.record for match in matches if match.record.is_neutral]
    for index, neutral in enumerate(neutrals):
        yield neutral
        for kind in SHAPE_DAMAGE | (TEXTURE_DAMAGE if has_colour else {}):
            if kind == WRONG_NEUTRAL and len(neutrals) < 2:
                continue
            subject = (neutrals[index - 1] if kind == WRONG_NEUTRAL else neutral).subject
            candidates = [
                match
                for match in matches
                if match.record.subject == subject and not match.record.is_neutral
            ]
            match = candidates[random.integers(len(candidates))]
            points = match.frame.invert().transform_landmarks(match.landmarks)
            yield attrs.evolve(
                match.record,
                id=f"{neutral.subject} {kind}",
                subject=neutral.subject,
                scan=DamagedScan(match.record.scan, kind, points, int(random.integers(1 << 30))),
                tags={"damage": kind, "original": match.record.id},
            )
