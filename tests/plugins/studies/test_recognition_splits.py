from collections import Counter

import pytest

from fexframe.components.structuring import structure_options
from fexframe.errors import FexframeError
from fexframe_plugins.studies.recognition.splits import build_split
from fexframe_plugins.studies.recognition.study import RecognitionStudy


def split_dataset(**options):
    return build_split(structure_options(options, RecognitionStudy))


def test_build_split_omits_possible_texture_sources_unless_selected(photo_table):
    def count_probes(path, **row_filter):
        dataset = {"use": "people", "subjects": 4, "expressions": []}
        split = split_dataset(dataset=dataset, probes={"path": path, "where": row_filter})
        return Counter(probe.id.partition("_")[2] for probe in split.probes), " ".join(split.notes)

    counts, notes = count_probes(photo_table)
    assert counts == {"happiness.png": 4} and "may be made from them: 4" in notes
    counts, notes = count_probes(photo_table, expression=["neutral", "happiness"])
    assert counts == {"happiness.png": 4, "neutral.png": 4} and not notes
    neutral_path = photo_table.with_name("person001_neutral.png")
    with pytest.raises(FexframeError, match="every probe is a neutral photograph"):
        count_probes(neutral_path)
    assert count_probes(photo_table, expression="neutral")[0] == {"neutral.png": 4}


def test_build_split_rejects_scan_shared_by_two_subjects(tmp_path):
    for name, height in (("a_neutral", 1), ("b_neutral", 2), ("a_happy", 3), ("b_happy", 1)):
        (tmp_path / f"{name}.obj").write_text(f"v 0 0 0\nv 1 0 0\nv 0 {height} 0\nf 1 2 3\n")
    with pytest.raises(FexframeError, match="a_neutral and b_happy are the same scan"):
        split_dataset(dataset={"use": "scans", "path": tmp_path})
