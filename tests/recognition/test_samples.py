from types import SimpleNamespace

from fexframe.components.factory import create
from fexframe.recognition.samples import (
    BiometricSample,
    contains_only_photos,
    filter_samples,
    load_dataset_samples,
)


def test_load_dataset_samples_keeps_records_of_image_dataset(photo_table):
    records = create("dataset", "people", subjects=1, expressions=[]).records()
    depth_maps = SimpleNamespace(path=photo_table.parent, records=lambda: records)
    assert [sample.record for sample in load_dataset_samples(depth_maps)] == list(records)


def test_filter_samples_notes_unmatched_value():
    samples = [BiometricSample("a", "20240117"), BiometricSample("b", "ann")]
    selected, notes = filter_samples(samples, {"subject": (20240117, "anne")}, "probes.where")
    assert selected == samples[:1]
    assert notes == ["probes.where: no subject is 'anne'."]


def test_contains_only_photos_follows_symlink_to_scans(tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store/ann.obj").touch()
    (tmp_path / "store/ann.jpg").touch()
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/ann").symlink_to(tmp_path / "store")
    assert not contains_only_photos(tmp_path / "scans")
    (tmp_path / "store/ann.obj").unlink()
    assert contains_only_photos(tmp_path / "scans")
