"""Writes small synthetic input files under the names that the documentation uses."""

import itertools
import shutil

from scipy.spatial.transform import Rotation

import fexframe
from fexframe.geometry.camera import Camera, render_mesh
from fexframe.geometry.frames import normalise_pose
from fexframe.io.images import encode_image
from fexframe.io.landmarks import write_landmarks
from fexframe.io.photos import EYE_COLUMNS
from fexframe.io.tables import write_table

SUBJECTS = ("ann", "bob", "cat", "dan")
EXPRESSIONS = ("happiness", "surprise")


def write_inputs(directory):
    """Write four subjects to `scans`, frontal as paper B requires, and three to `others`."""
    faces = generate_faces(SUBJECTS, EXPRESSIONS)
    background_faces = generate_faces(["eve", "fay", "gus"], [], skip=len(SUBJECTS))
    neutrals = {key: face for key, face in faces.items() if key.endswith("neutral")}
    subset = {key: faces[key] for key in ("ann_neutral", "ann_surprise", "bob_neutral")}
    write_scans(directory / "scans", faces)
    write_scans(directory / "my_scans", subset)
    write_scans(directory / "others", background_faces)
    write_scans(directory / "test", neutrals)
    smiles = {key: face for key, face in faces.items() if key.endswith("happiness")}
    write_photos(directory, smiles, range(-12, 14))  # a false-accept rate of 1% needs 300 pairs
    write_photos(directory / "test", smiles, [0])
    write_photos(directory / "others", background_faces, range(-12, 13, 4))

    for name in ("ann", "scan", "new_neutral"):
        fexframe.write_mesh(directory / f"{name}.obj", faces["ann_neutral"].mesh)
    fexframe.write_mesh(directory / "new.obj", faces["ann_surprise"].mesh)
    (directory / "visitor.jpg").write_bytes(render_photo(faces["bob_happiness"], 0.5)[0])
    (directory / "picked.pp").write_text(format_picked_points(faces["ann_neutral"].landmarks))
    (directory / "speech.fap").write_text(format_jaw_animation())
    shutil.copy(directory / "my_scans/landmarks.csv", directory / "my_points.csv")
    for name in ("SCANS", "BU-3DFE"):
        shutil.copytree(directory / "scans", directory / name)
    kinds = ("train", "frontal", "range", "creased", "tasks", "droop-a", "droop-b", "shapes")
    for name in ("train", *(f"build/{kind}" for kind in kinds)):
        shutil.copytree(directory / "others", directory / name)


def generate_faces(subjects, expressions, skip=0):
    """Return pose-normalised faces by id, which is SUBJECT_EXPRESSION."""
    options = {"subjects": len(subjects), "skip": skip, "expressions": expressions}
    records = fexframe.create("dataset", "people", landmarks=True, **options).records()
    reference = fexframe.load_template().face.landmarks
    faces = (fexframe.Face(record.scan.mesh(), record.scan.landmarks()) for record in records)
    keys = map("_".join, itertools.product(subjects, ["neutral", *expressions]))
    return {key: normalise_pose(face, reference)[0] for key, face in zip(keys, faces, strict=True)}


def write_scans(directory, faces):
    for key, face in faces.items():
        fexframe.write_mesh(directory / f"{key}.ply", face.mesh)
    rows = [(f"{key}.ply", *key.split("_")) for key in faces]
    write_table(directory / "manifest.csv", ["path", "subject", "expression"], rows)
    landmarks_by_id = {key: face.landmarks for key, face in faces.items()}
    write_landmarks(directory / "landmarks.csv", landmarks_by_id)


def write_photos(directory, faces, yaws):
    (directory / "photos").mkdir()
    rows = []
    for (key, face), yaw in itertools.product(faces.items(), yaws):
        jpeg, eye_coordinates = render_photo(face, yaw)
        (directory / f"photos/{key}{yaw}.jpg").write_bytes(jpeg)
        rows.append((f"photos/{key}{yaw}.jpg", *key.split("_"), *eye_coordinates))
    write_table(directory / "photos.csv", ["path", "subject", "expression", *EYE_COLUMNS], rows)


def render_photo(face, yaw):
    """Return a JPEG of `face` at `yaw` degrees, and the four values of `EYE_COLUMNS`."""
    rotation = Rotation.from_euler("y", yaw, degrees=True).as_matrix()
    camera, points = Camera.facing(face.landmarks, (200, 220), rotation), face.landmarks
    eye_centres = [
        (points[f"{side}_eye_inner"] + points[f"{side}_eye_outer"]) / 2
        for side in ("right", "left")
    ]
    jpeg = encode_image(render_mesh(face.mesh, camera, oversample=1), ".jpg")
    return jpeg, [value for centre in eye_centres for value in camera.project(centre)[:2]]


def format_picked_points(landmarks):
    elements = (
        f'<point name="{name}" x="{x}" y="{y}" z="{z}"/>' for name, (x, y, z) in landmarks.items()
    )
    return f"<PickedPoints>{''.join(elements)}</PickedPoints>"


def format_jaw_animation():
    mask = " ".join(str(int(fap == 3)) for fap in range(1, 69))
    return "2.1 speech 25 3\n" + "".join(f"{mask}\n{frame} {200 * frame}\n" for frame in range(3))
