"""Writes the samples and modes of a morphable model as meshes."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from fexframe.components.structuring import structure_options
from fexframe.data import NEUTRAL, Mesh
from fexframe.data.model import Coefficients, MorphableModel
from fexframe.errors import ConfigError, FexframeError
from fexframe.io.gltf_writer import write_glb
from fexframe.io.meshes import write_mesh
from fexframe.io.models import load_model
from fexframe.io.names import build_file_stems
from fexframe.io.outputs import OutputDirectory, OutputFile, capture_files
from fexframe.io.tables import encode_table

MeshFormat = Literal["ply", "obj"]


def sample_faces(
    model: MorphableModel | str | Path,
    out: str | Path,
    *,
    count: int = 10,
    expressions: Sequence[str] = (),
    modes: int | None = None,
    seed: int = 0,
    mesh_format: MeshFormat = "ply",
    force: bool = False,
) -> list[Path]:
    """Write random subjects' meshes, in millimetres, and return their paths.

    Args:
        model: A model, its file, or a study's output directory.
        out: The directory for the meshes and their manifest, `samples.csv`.
        count: The number of subjects.
        expressions: The expressions to sample besides neutral; by default all of the model's.
        modes: The number of modes to keep in each basis and for each expression.
        seed: The random seed.
        mesh_format: The file format.
        force: Overwrite existing files that fexframe did not write.
    """
    if count < 1:
        raise ConfigError(f"count must be at least 1, got {count}")
    if seed < 0:
        raise ConfigError(f"seed must be at least 0, got {seed}")
    model = _load_truncated_model(model, modes)
    expressions = structure_options(expressions, tuple[str, ...], "expressions")
    for expression in set(expressions) - {NEUTRAL}:
        model.movement(expression)  # raises an error for an unknown expression
    stems = build_file_stems([NEUTRAL, *(expressions or model.expressions)])
    rows, builders = [], {}
    for number in range(1, count + 1):
        subject, rng = f"sample{number:03}", np.random.default_rng([seed, number])
        identity = model.sample(rng).identity
        for expression, stem in stems.items():
            coefficients = Coefficients(identity, groupwise=model.sample(rng, expression).groupwise)
            file_name = f"{subject}_{stem}.{mesh_format}"
            builders[file_name] = functools.partial(model.mesh, coefficients)
            rows.append((file_name, subject, expression, "synthetic"))
    tables = {"samples.csv": encode_table(["path", "subject", "expression", "data"], rows)}
    with OutputDirectory(out, "model sample", force=force) as output:
        _write_meshes(output, builders, tables)
    return [Path(out, file_name) for file_name in builders]


def export_model(
    model: MorphableModel | str | Path,
    out: str | Path,
    *,
    modes: int | None = None,
    deviations: float = 1.0,
    mesh_format: MeshFormat = "ply",
    force: bool = False,
) -> int:
    """Write the mean face with a target for each mode and mean expression; return their count.

    Args:
        model: A model, its file, or a study's output directory.
        out: A .glb file, for morph targets; or a directory, for one mesh per target.
        modes: The number of modes to keep in each basis and for each expression.
        deviations: The displacement along each mode, in standard deviations.
        mesh_format: The format of the meshes in a directory.
        force: Overwrite existing files that fexframe did not write.
    """
    out = Path(out)
    input_paths = [Path(model)] if isinstance(model, str | Path) else []
    model = _load_truncated_model(model, modes)
    mean_mesh = Mesh(model.neutral, model.template.triangles)
    if not np.isfinite(deviations):
        raise ConfigError(f"deviations must be finite, got {deviations}")
    targets = {f"mean_{name}": displacement for name, displacement in model.movements.items()}
    targets |= {name: deviations * mode for name, mode in model.compute_modes().items()}
    if out.suffix.lower() == ".glb":
        if mesh_format != "ply":
            raise ConfigError(f"out must be a directory for {mesh_format} meshes, got '{out.name}'")
        OutputFile(out, input_paths, force).save(lambda path: write_glb(path, mean_mesh, targets))
    elif out.suffix[1:].isalpha() and not out.is_dir():
        raise FexframeError(f"out must be a .glb file or a directory, got '{out.name}'")
    else:
        shapes = {"average": model.neutral}
        shapes |= {
            stem: model.neutral + targets[name] for name, stem in build_file_stems(targets).items()
        }
        builders = {
            f"{stem}.{mesh_format}": functools.partial(mean_mesh.moved, vertices)
            for stem, vertices in shapes.items()
        }
        with OutputDirectory(out, "model export", input_paths, force) as output:
            _write_meshes(output, builders, {})
    return len(targets)


def _write_meshes(
    output: OutputDirectory, builders: Mapping[str, Callable[[], Mesh]], tables: Mapping[str, bytes]
) -> None:
    """Write each builder's mesh under its name, then `tables`."""

    def encode_mesh(name: str) -> bytes:
        return capture_files(name, lambda path: write_mesh(path, builders[name]()))[name]

    # 0.1.0 did not record its output files, but equal arguments give equal bytes.
    output.adopt_files(
        name
        for name in (*builders, *tables)
        if output.is_edited(name)
        and output.has_content(name, tables.get(name) or encode_mesh(name))
    )
    output.check_files([*builders, *tables])
    for name in builders:
        output.write_files({name: encode_mesh(name)})
    output.write_files(tables)


def _load_truncated_model(
    model: MorphableModel | str | Path, mode_count: int | None
) -> MorphableModel:
    model = model if isinstance(model, MorphableModel) else load_model(model)
    return model.truncate(mode_count, mode_count, mode_count)
