import shutil

import attrs
import numpy as np
import pytest

from fexframe import (
    Cache,
    ConfigError,
    FexframeError,
    Runtime,
    build_model,
    create,
    export_model,
    load_model,
    load_template,
    read_mesh,
    sample_faces,
    save_model,
)
from fexframe.components import structure_options
from fexframe.data.model import Coefficients
from fexframe.io.match_files import SUPPORT_FILE, encode_support
from fexframe.io.models import encode_model
from fexframe.shape_models import ModelDecomposers, build_shape_matrices, fit_morphable_model
from fexframe.shape_models.alignment import align_observations, fit_aligner
from fexframe.shape_models.inpainting import inpaint_missing_vertices


def build_matrices(neutrals, labelled_observations):
    aligner = create("aligner", "procrustes")
    return build_shape_matrices(aligner, neutrals, labelled_observations, load_template())


def build_support_mask(excluded_region):
    mask = np.ones(len(load_template().vertices), bool)
    mask[load_template().regions[excluded_region]] = False
    return mask


@pytest.fixture(scope="module")
def matrices(true_observations):
    return build_matrices(*true_observations)


@pytest.fixture(scope="module")
def model(matrices):
    return fit_morphable_model(matrices, load_template(), ModelDecomposers())


def test_project_recovers_coefficients_with_or_without_neutral(model):
    model = model.truncate(4, 5)
    expected = Coefficients([30, -20, 10, 5], [60, -40, 9, 8, 7])
    shape, neutral = model.instance(expected), model.instance(Coefficients(expected.identity))
    mask = np.arange(len(shape)) % 3 > 0
    shape[~mask] = 1000
    for actual in (model.project(shape, neutral, mask), model.project(shape, None, mask, 0.001)):
        np.testing.assert_allclose(actual.identity, expected.identity, atol=0.01)
        np.testing.assert_allclose(actual.expression, expected.expression, atol=0.01)


def test_instance_without_coefficients_is_mean_neutral(model, matrices):
    np.testing.assert_allclose(model.instance(Coefficients()).ravel(), matrices.neutrals.mean(0))
    assert not model.expression.origin.any()


@pytest.mark.parametrize("options", [{"expression": {"centre": "mean"}}, {"groupwise": "pca"}])
def test_fit_morphable_model_rejects_unsuitable_decomposers(matrices, options):
    with pytest.raises(FexframeError, match=f"model.{next(iter(options))}.* must"):
        fit_morphable_model(matrices, load_template(), structure_options(options, ModelDecomposers))


def test_sample_distributes_expression_around_its_mean(model):
    rng, mean_residual = np.random.default_rng(0), model.movement("happiness").ravel()
    shapes = [
        model.instance(Coefficients(groupwise=model.sample(rng, "happiness").groupwise))
        for _ in range(50)
    ]
    residuals = (np.array(shapes) - model.neutral).reshape(50, -1)
    intensities = residuals @ mean_residual / (mean_residual @ mean_residual)
    assert intensities.min() > 0
    assert intensities.mean() == pytest.approx(1, abs=0.15)
    with pytest.raises(FexframeError, match="did you mean 'happiness'"):
        model.sample(rng, "hapiness")


def test_build_shape_matrices_imputes_unsupported_vertices(true_observations, matrices):
    neutrals, labelled_pairs = true_observations
    (observation, label), valid_mask = labelled_pairs[2], build_support_mask("lower_lip")

    def compute_residuals(corruption_mm):
        shape = observation.shape + corruption_mm * ~valid_mask[:, None]
        shape = inpaint_missing_vertices(
            shape, valid_mask, observation.neutral.shape, load_template(), rigid=True
        )
        incomplete_pair = attrs.evolve(observation, shape=shape, supported=valid_mask), label
        return build_matrices(
            neutrals, [*labelled_pairs[:2], incomplete_pair, *labelled_pairs[3:]]
        ).residuals

    residuals = compute_residuals(50)
    np.testing.assert_allclose(residuals, compute_residuals(0), atol=1e-6)
    expected, actual = (
        rows[2].reshape(-1, 3)[~valid_mask] for rows in (matrices.residuals, residuals)
    )
    assert np.linalg.norm(actual - expected) < 0.25 * np.linalg.norm(expected)


def test_align_observations_ignores_neutral_unless_by_subject(true_observations):
    neutrals, labelled_pairs = true_observations
    observation, template = labelled_pairs[0][0], load_template()
    aligner = fit_aligner(create("aligner", "procrustes"), neutrals, template)
    (paired_sample,), (unpaired_sample,) = (
        align_observations(aligner, [item], template, by_subject=False)
        for item in (observation, attrs.evolve(observation, neutral=None))
    )
    np.testing.assert_array_equal(paired_sample.shape, unpaired_sample.shape)


def test_inpainting_is_cached_until_support_changes(match_directory, session_runtime, tmp_path):
    directory = shutil.copytree(match_directory, tmp_path / "scans")

    def build_encoded_model(excluded_region, runtime=session_runtime):
        names = "person001_neutral.ply", "person002_disgust.ply"
        masks = dict.fromkeys(names, build_support_mask(excluded_region))
        (directory / SUPPORT_FILE).write_bytes(encode_support(masks))
        return encode_model(build_model(directory, runtime=runtime).model)

    first_content = build_encoded_model("lower_lip")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fexframe.shape_models.observations.inpaint_missing_vertices", None)
        assert build_encoded_model("lower_lip") == first_content
    uncached_content = build_encoded_model("upper_lip", Runtime(1, Cache(None)))
    assert build_encoded_model("upper_lip") == uncached_content != first_content


def test_model_file_round_trips_and_detects_truncation(model, tmp_path):
    save_model(model, tmp_path / "model.npz")
    loaded_model = load_model(tmp_path)
    assert encode_model(loaded_model) == encode_model(model)
    assert loaded_model.template.regions.keys() == model.template.regions.keys()
    assert loaded_model.truncate(groupwise=1).groupwise.groups == model.expressions
    (tmp_path / "model.npz").write_bytes(encode_model(model)[:999])
    with pytest.raises(FexframeError, match="damaged"):
        load_model(tmp_path)


def test_build_model_accepts_only_neutral_scans(match_directory, session_runtime, tmp_path):
    records = create("dataset", "scans", path=match_directory).records()
    neutrals = [record for record in records if record.is_neutral]
    build_model(neutrals, tmp_path / "model.npz", runtime=session_runtime)
    model = load_model(tmp_path)
    assert (len(model.identity), len(model.expression)) == (5, 0)
    assert len(sample_faces(model, tmp_path / "faces", count=2)) == 2


def test_build_model_rejects_unknown_label_before_any_work(match_directory, tmp_path):
    runtime = Runtime(1, Cache(tmp_path / "cache"))
    decomposers = {"groupwise": {"use": "groupwise-pca", "per_label": {"hapiness": 2}}}
    with pytest.raises(ConfigError, match="did you mean 'happiness'"):
        build_model(match_directory, model=decomposers, runtime=runtime)
    assert runtime.cache.usage() == (0, 0)


def test_model_functions_accept_strings_and_options(match_directory, session_runtime, tmp_path):
    path, decomposers = str(tmp_path / "model.npz"), {"identity": {"components": 2}}
    result = build_model(
        str(match_directory), path, model=decomposers, aligner="robust", runtime=session_runtime
    )
    assert len(result.model.identity) == 2
    assert len(sample_faces(path, tmp_path, count=1, expressions="disgust", modes=1)) == 2
    assert export_model(path, str(tmp_path / "modes"), modes=1) == 3 + 1 + 1 + 3
    with pytest.raises(FexframeError, match="did you mean 'aligner'"):
        build_model(match_directory, alinger="robust")


@pytest.mark.parametrize(
    ("name", "mesh_format", "message"),
    [
        ("a.fbx", "ply", "must be a .glb file or a directory"),
        ("a.glb", "obj", "must be a directory"),
        ("m.glb", "ply", "input"),
    ],
)
def test_export_model_rejects_invalid_output(model, tmp_path, name, mesh_format, message):
    save_model(model, tmp_path / "m.glb")
    with pytest.raises(FexframeError, match=message):
        export_model(tmp_path / "m.glb", tmp_path / name, mesh_format=mesh_format)
    assert [path.name for path in tmp_path.iterdir()] == ["m.glb"]


def test_sample_faces_sanitises_labels_in_file_names(model, tmp_path):
    model = attrs.evolve(model, movements=dict.fromkeys(["../a", "A"], model.movement("disgust")))
    paths = sample_faces(model, tmp_path / "faces", count=1)
    assert len(set(paths)) == 3
    assert {path.resolve().parent for path in paths} == {tmp_path / "faces"}


def test_model_commands_build_sample_and_export(match_directory, run_cli, read_glb, tmp_path):
    def run_model_command(*arguments):
        return run_cli("model", *arguments)[0]

    path = tmp_path / "model.npz"
    assert run_model_command("build", match_directory, "-o", path, "-j", 1) == 0
    assert (
        run_model_command("sample", path, "-o", tmp_path, "-n", 1, "--expression", "disgust") == 0
    )
    mesh = read_mesh(tmp_path / "sample001_disgust.ply")
    assert len(mesh.vertices) == len(load_model(path).neutral)
    assert run_model_command("export", path, "-o", tmp_path / "model.glb", "--modes", 2) == 0
    targets = read_glb(tmp_path / "model.glb").targets
    assert len(targets) == 3 + 2 + 2 + 3 * 2
    assert "group_surprise_2" in targets
    assert run_model_command("export", path, "-o", tmp_path / "modes", "--modes", 1) == 0
    assert (tmp_path / "modes" / "identity_1.ply").is_file()
    assert run_model_command("build", match_directory, "-o", path, "--set", "dataset=x") == 2
    input_path = match_directory / "person001_neutral.ply"
    assert run_model_command("build", match_directory, "-o", input_path) == 2
