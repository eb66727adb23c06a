import numpy as np
import pytest
from PIL import Image, ImageSequence

from fexframe import FexframeError, animate_scan
from fexframe.animation.gif import generate_timed_frames
from fexframe.animation.outputs import write_animation
from fexframe.animation.settings import AnimationSettings, RenderSettings
from fexframe.animation.track import TOLERANCE_MM, fit_morph_track
from fexframe.cli import main
from fexframe.components.factory import create
from fexframe.geometry.surface import lengths
from fexframe.io.fap import FapFrame, FapSequence
from fexframe.io.landmarks import write_landmarks
from fexframe.io.meshes import read_mesh, write_mesh
from fexframe.io.outputs import OutputFile

SETTINGS = AnimationSettings(picture=RenderSettings(height=72))
# Jaw rotation, eyelid closure and head rotation are all non-linear.
FRAMES = tuple(
    FapFrame(2 * i, {3: 60 * i, 5: -60 * i, 19: 150 * i, 49: 4000 * i}, {}, {"anger": i % 2})
    for i in range(10)
)


def run_animate(*arguments):
    with pytest.raises(SystemExit) as exit_info:
        main(["animate", *map(str, arguments)])
    return exit_info.value.code


@pytest.fixture(scope="module")
def scan_path(tmp_path_factory):
    """Return the file of a synthetic neutral scan in metres."""
    mesh = create("dataset", "people", subjects=1).records()[0].scan.mesh()
    path = tmp_path_factory.mktemp("scan") / "ann.obj"
    write_mesh(path, mesh.moved(mesh.vertices / 1000))
    return path


@pytest.fixture(scope="module")
def fap_result(tmp_path_factory, enrolled_subject):
    output = OutputFile(tmp_path_factory.mktemp("animation") / "a.glb")
    return write_animation(enrolled_subject, output, SETTINGS, FapSequence(30, FRAMES))


def test_animate_writes_glb_in_metres_and_images(tmp_path, scan_path, capsys, read_glb, mpeg4):
    glb_path = tmp_path / "ann.glb"
    assert run_animate(scan_path, "-o", glb_path, "--height", 72, "--light", 30, 10) == 0
    stdout = capsys.readouterr().out
    assert float(stdout.split("ICP error:")[1].split()[0]) < 0.3
    assert "LBP chi-square" in stdout
    glb = read_glb(glb_path)
    assert list(glb.targets) == mpeg4.expressions()
    assert 0.12 < np.ptp(glb.vertices[:, 0]) < 0.2
    assert 0.01 < lengths(glb.targets["surprise"]).max() < 0.04
    with Image.open(tmp_path / "ann_expressions.png") as sheet:
        assert sheet.width == 5 * 60
    with Image.open(tmp_path / "ann_animation.gif") as gif:
        assert gif.size == (60, 72)
        assert gif.n_frames > 36


def test_animate_scan_warns_about_non_neutral_label(tmp_path, scan_path):
    write_mesh(labelled_path := tmp_path / "ann_surprise.ply", read_mesh(scan_path))
    options = {"matcher": "tps", "subdivisions": 0, "picture": {"height": 72}}
    result = animate_scan(str(labelled_path), str(tmp_path / "a.glb"), **options)
    assert "labelled 'surprise'" in result.notes[-1]


def test_animate_uses_supplied_landmarks_by_default(tmp_path, scan_path, template_head, capsys):
    landmarks_path = tmp_path / "points.csv"
    write_landmarks(landmarks_path, {"ann": template_head.face.landmarks})
    with pytest.raises(FexframeError, match="supplied landmarks"):
        animate_scan(scan_path, tmp_path / "a.glb", dataset={"landmarks": landmarks_path})
    arguments = scan_path, "-o", tmp_path / "a.glb", "--height", 72, "--landmarks", landmarks_path
    assert run_animate(*arguments) == 2
    assert "supplied landmarks" in capsys.readouterr().err
    assert run_animate(*arguments, "--set", "landmarks=automatic") == 0


def test_animate_scan_does_not_overwrite_option_file(tmp_path, scan_path):
    (presets_path := tmp_path / "a_animation.gif").write_text("[wink]\n19 = 1024")
    with pytest.raises(FexframeError, match="would replace the input"):
        animate_scan(scan_path, tmp_path / "a.glb", animator={"presets": presets_path})


def test_animate_does_not_overwrite_scan(fap_result, capsys):
    original_content = fap_result.glb.read_bytes()
    assert run_animate(fap_result.glb, "-o", fap_result.glb) == 2
    assert "would replace the input" in capsys.readouterr().err
    assert fap_result.glb.read_bytes() == original_content


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "a.gltf"], "ends in .glb"),
        (["-o", "a.glb", "--fap", "none.fap"], "does not exist"),
        (["-o", "a.glb", "--animator", "mpeg"], "did you mean 'mpeg4'"),
        (["-o", "a.glb", "--intensity", "0"], "intensity"),
        (["-o", "a.glb", "--yaw", "nan"], "yaw"),
        (["-o", "a.glb", "--set", "picture.hight=9"], "did you mean 'height'"),
    ],
)
def test_animate_rejects_invalid_arguments_before_writing(
    tmp_path, monkeypatch, capsys, scan_path, arguments, message
):
    monkeypatch.chdir(tmp_path)
    assert run_animate(scan_path, *arguments) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_glb_track_reconstructs_every_frame(fap_result, enrolled_subject, mpeg4, read_glb):
    glb = read_glb(fap_result.glb)
    assert glb.times == pytest.approx(np.arange(10) / 15)
    targets = np.array(list(glb.targets.values()))
    for frame, weights in zip(FRAMES, glb.weights, strict=True):
        actual = 1000 * (glb.vertices + np.tensordot(weights, targets, 1))
        expected = mpeg4.play(enrolled_subject, frame).vertices
        assert lengths(actual - expected).max() < TOLERANCE_MM


def test_glb_passes_khronos_validator(fap_result, find_gltf_errors):
    assert find_gltf_errors(fap_result.glb) == []


def test_gif_duration_equals_sequence_duration(fap_result):
    with Image.open(fap_result.gif) as gif:
        durations = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
    assert (len(durations), sum(durations)) == (10, 630)


def test_gif_frames_match_posed_meshes(fap_result, enrolled_subject, mpeg4):
    meshes = (mpeg4.play(enrolled_subject, frame) for frame in FRAMES)
    expected_images = np.array(
        [SETTINGS.picture.render_image(mesh, enrolled_subject.vertices) for mesh in meshes], int
    )
    with Image.open(fap_result.gif) as gif:
        images = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]
    nearest_indices = [abs(expected_images - image).sum((1, 2, 3)).argmin() for image in images]
    assert nearest_indices == list(range(10))


@pytest.mark.parametrize(
    ("rate", "frame_count", "expected_ms"), [(120, 240, 2000), (25, 2000, 60_000)]
)
def test_generate_timed_frames_limits_rate_and_duration(rate, frame_count, expected_ms):
    frames = generate_timed_frames(np.arange(frame_count) / rate, 1 / rate, lambda index: index)
    durations = [duration_ms for _, duration_ms in frames]
    assert min(durations) >= 20
    assert sum(durations) == pytest.approx(expected_ms, abs=10)


@pytest.mark.parametrize("rank", [0, 1, 5])
def test_fit_morph_track_target_count_equals_rank(rank):
    rng = np.random.default_rng(rank)
    displacements = np.tensordot(rng.normal(size=(150, rank)), rng.normal(size=(rank, 40, 3)), 1)
    targets, track = fit_morph_track("t", np.arange(150.0), displacements)
    assert len(targets) == max(rank, 1)
    reconstruction = sum(track.weights[name][:, None, None] * targets[name] for name in targets)
    assert lengths(reconstruction - displacements).max() < TOLERANCE_MM


def test_render_image_applies_light_and_rotation(template_head):
    def render_image(**options):
        settings = RenderSettings(height=120, **options)
        image = settings.render_image(template_head.mesh, template_head.vertices)
        return image[..., 0].astype(float)

    side_lit_image = render_image(light=(60, 0))
    assert side_lit_image[:, 50:].mean() > side_lit_image[:, :50].mean() + 10
    difference = render_image(light=(0, 60)) - render_image(light=(0, -60))
    assert difference[:25].mean() > difference[-25:].mean() + 10
    nose_row = np.argwhere(render_image(yaw=90).T < 255)[-1, 1]
    assert 45 < nose_row < 70
    assert np.argwhere(render_image(yaw=-90).T < 255)[0, 1] == pytest.approx(nose_row, abs=4)
    assert render_image(pitch=30, roll=90)[[0, -1]].min() == 255
