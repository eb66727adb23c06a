"""Poses a matched scan, and writes its GLB file, contact sheet and GIF."""

import itertools
from pathlib import Path

import attrs
import numpy as np

from fexframe.animation import gif
from fexframe.animation.settings import AnimationSettings
from fexframe.animation.track import fit_morph_track
from fexframe.components.validation import animate_validated_mesh, list_validated_expressions
from fexframe.data import NEUTRAL, Array, Mesh, Registered
from fexframe.errors import FexframeError
from fexframe.io.fap import FapSequence
from fexframe.io.gltf_writer import write_glb
from fexframe.io.images import encode_image
from fexframe.io.outputs import OutputFile, capture_files
from fexframe.report.contact_sheet import build_contact_sheet
from fexframe.studies.head_quality import HeadQuality, head_quality

_SHEET_COLUMN_COUNT = 5


@attrs.frozen
class AnimationResult:
    """The paths of the three output files, the head's quality metrics, and any warnings."""

    glb: Path
    sheet: Path
    gif: Path
    quality: HeadQuality
    notes: tuple[str, ...] = ()


def write_animation(
    neutral: Registered,
    output: OutputFile,
    settings: AnimationSettings,
    sequence: FapSequence | None = None,
) -> AnimationResult:
    """Write the files for `neutral`, which is in the canonical frame. The GLB has true scale."""
    glb_path, sheet_path, gif_path = get_output_paths(output.path)
    rest_mesh, posed_meshes = build_expression_meshes(neutral, settings)
    targets = {name: mesh.vertices - rest_mesh.vertices for name, mesh in posed_meshes.items()}

    def render_image(mesh: Mesh) -> Array:
        return settings.picture.render_image(mesh, neutral.vertices)

    def render_displacement(displacement: Array) -> Array:
        return render_image(rest_mesh.moved(rest_mesh.vertices + displacement))

    rest_image = render_image(rest_mesh)
    peak_images = {name: render_image(mesh) for name, mesh in posed_meshes.items()}
    tracks, notes = [], []
    if sequence:
        player = settings.require_fap_player()
        displacements = (
            player.play(neutral, frame).vertices - rest_mesh.vertices for frame in sequence.frames
        )
        track_targets, track = fit_morph_track("fap", sequence.times, displacements)
        targets, tracks = targets | track_targets, [track]
        # Evaluating the track is several times faster than posing each frame again.
        basis = np.stack([*track_targets.values()], -1)
        weights = np.stack([*track.weights.values()], -1)
        frames = gif.generate_timed_frames(
            track.times,
            1 / sequence.rate,
            lambda index: render_displacement(basis @ weights[index]),
        )
        if track.times[-1] > gif.MAX_DURATION_SECONDS:
            notes.append(
                f"the GIF is truncated to {gif.MAX_DURATION_SECONDS} s; the GLB has every frame"
            )
    else:
        frames = gif.generate_expression_frames(
            rest_image,
            peak_images,
            lambda name, weight: render_displacement(weight * targets[name]),
        )
    tiles = [("scan", render_image(neutral.face.mesh)), (NEUTRAL, rest_image), *peak_images.items()]
    quality = head_quality(neutral, rest_mesh)
    scaled_targets = {name: neutral.true_scale * target for name, target in targets.items()}
    scaled_mesh = rest_mesh.moved(neutral.true_scale * rest_mesh.vertices)
    files = capture_files(
        glb_path.name, lambda path: write_glb(path, scaled_mesh, scaled_targets, tracks)
    )
    files[sheet_path.name] = encode_image(_build_sheet(tiles), sheet_path.suffix)
    files[gif_path.name] = gif.encode_gif(frames, [rest_image, *peak_images.values()])
    output.write_files(files)
    return AnimationResult(glb_path, sheet_path, gif_path, quality, tuple(notes))


def build_expression_meshes(
    neutral: Registered, settings: AnimationSettings
) -> tuple[Mesh, dict[str, Mesh]]:
    """Return the rest mesh of `neutral`, and a mesh for each expression of `settings.animator`."""
    animator = settings.animator
    names = list_validated_expressions(animator)
    rest_mesh = animate_validated_mesh(animator, neutral, names[0], 0.0)
    return rest_mesh, {
        name: animate_validated_mesh(animator, neutral, name, settings.intensity, rest_mesh)
        for name in names
    }


def _build_sheet(tiles: list[tuple[str, Array]]) -> Array:
    padding = [("", np.full_like(tiles[0][1], 255))] * (-len(tiles) % _SHEET_COLUMN_COUNT)
    cells = [(image, label, False) for label, image in tiles + padding]
    rows = itertools.batched(cells, _SHEET_COLUMN_COUNT, strict=True)
    return np.vstack([build_contact_sheet(row) for row in rows])


def get_output_paths(out: Path) -> tuple[Path, Path, Path]:
    """Return the paths of the GLB file `out`, its contact sheet and its GIF."""
    if out.suffix.lower() != ".glb" or out.is_dir():
        raise FexframeError(f"the output must be a file whose name ends in .glb, not {out}")
    # The suffixes avoid a collision with a scan's texture, which often has the same stem.
    return (
        out,
        out.with_name(f"{out.stem}_expressions.png"),
        out.with_name(f"{out.stem}_animation.gif"),
    )
