import numpy as np
import pytest

from fexframe import FexframeError, create, train_eyes


def test_train_eyes_learns_offset_and_reports_invalid_rows(
    photo_table, synthetic_photos, tmp_path, run_cli
):
    lines, offset = [photo_table.read_text().splitlines()[0]], np.array([0, 5])
    for (subject, expression), (_, eyes) in synthetic_photos.items():
        cells = ",".join(map(str, (eyes + offset).flat))
        lines.append(f"{photo_table.parent}/{subject}_{expression}.png,{subject},,{cells}")
    lines[-1] = lines[-1].rpartition(",,")[0] + ",,10,10,900,10"
    lines += ["unlabelled.png,ann,,,,,", "missing.png,ann,,1,1,9,1"]
    (table := tmp_path / "eyes.csv").write_text("\n".join(lines))
    model = tmp_path / "eyes.npz"
    status, stdout, stderr = run_cli("train-eyes", table, "-o", model, "--views", 250)
    assert status == 1 and "7 photographs" in stdout
    assert stderr.count("failed:") == 3 and "outside" in stderr

    image, eyes = synthetic_photos["person001", "neutral"]
    tolerance = 0.04 * np.linalg.norm(eyes[1] - eyes[0])
    eye_finder = create("landmarker", "cascade", eye_model=model)
    errors = np.linalg.norm(eye_finder.eyes(image) - eyes - offset, axis=1)
    assert errors.max() < tolerance < np.linalg.norm(offset)

    train_eyes(str(photo_table), str(model), views=250)
    assert np.linalg.norm(eye_finder.eyes(image) - eyes, axis=1).max() < tolerance


def test_train_eyes_rejects_invalid_arguments(photo_table, tmp_path):
    with pytest.raises(FexframeError, match="would replace the input"):
        train_eyes(photo_table.parent, photo_table)
    with pytest.raises(FexframeError, match="'profile' cannot be trained on photographs"):
        train_eyes(photo_table, tmp_path / "eyes.npz", landmarker="profile")
    with pytest.raises(FexframeError, match=r"no photograph is valid for training.*right_eye_x"):
        train_eyes(photo_table.with_name("person001_neutral.png"), tmp_path / "eyes.npz")
