import numpy as np

import fexframe
from fexframe.io.meshes import ScanFile
from fexframe.matching import MatchPlan


def test_match_output_reloads_with_failures_and_support_masks(tmp_path):
    runtime = fexframe.Runtime(jobs=1)
    (record,) = fexframe.create("dataset", "people", subjects=1, expressions=[]).records()
    missing_record = fexframe.Record("missing", ScanFile(tmp_path / "missing.obj"), "subject")
    outputs = fexframe.match([record, missing_record], tmp_path / "out", runtime=runtime)
    (original_match,) = MatchPlan([record]).run(runtime)
    records = fexframe.create("dataset", "scans", path=tmp_path / "out").records()
    reloaded_results = {result.record.id: result for result in MatchPlan(records).run(runtime)}
    assert (reloaded_results["missing"].status, reloaded_results["missing"].reason) == (
        "failed",
        outputs[0].reason,
    )
    assert not original_match.supported.all()
    np.testing.assert_array_equal(reloaded_results[record.id].supported, original_match.supported)
