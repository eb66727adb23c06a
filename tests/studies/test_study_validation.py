import pickle

import pytest

import fexframe
from fexframe.registry import file_loader
from fexframe.workers.serialisation import serialise_value

DATASET = {"use": "people", "subjects": 2, "expressions": []}
SOURCE = """
import attrs
from fexframe import BaseStudy, Trials
from fexframe.studies import VariantResult

class Valid(BaseStudy):
    def evaluate(self, records, runtime):
        return VariantResult(Trials.from_rows((record, dict(error=1)) for record in records))

{header}:
    {body}
"""
SUBCLASS, DECORATED = "class Study(Valid)", "@attrs.frozen(kw_only=True)\nclass Study(Valid)"


def write_study(directory, header, body):
    path = directory / "study.py"
    path.write_text(SOURCE.format(header=header, body=body))
    return {"study": f"{path}:Study", "dataset": DATASET}


@pytest.mark.parametrize(
    ("header", "body", "message"),
    [
        ("class Study(BaseStudy)", "def meassure(self): ...", "must define measure"),
        (SUBCLASS, "gain: float = 1.0", "'gain', so it must be decorated"),
        (DECORATED, "title: str = 'Fit'", "title must be a class attribute"),
        (SUBCLASS, "ranking = ['error']", "ranking must map"),
        (SUBCLASS, "ranking = {'error': 'maximum'}", "ranking must map.*maximum"),
    ],
)
def test_dry_run_rejects_malformed_class(tmp_path, header, body, message):
    with pytest.raises(fexframe.PluginError, match=message):
        fexframe.dry_run(write_study(tmp_path, header, body))


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("None", "must be of type VariantResult, not NoneType"),
        ("VariantResult([])", "trials must be of type Trials, not list"),
        ("VariantResult(Trials.from_rows([]))", "at least 1 row"),
        ("Trials.from_rows([('a', {})])", r"\(Record, dict\), not \(str, dict\)"),
        ("Trials.from_rows([(records[0], {'label': 'a'})])", "'label'.*number, not str"),
    ],
)
def test_run_rejects_invalid_result_of_evaluate(tmp_path, expression, message):
    body = f"def evaluate(self, records, runtime): return {expression}"
    with pytest.raises(fexframe.PluginError, match=message):
        fexframe.run(write_study(tmp_path, SUBCLASS, body), tmp_path / "out")


def test_run_rejects_invalid_result_of_build_sections(tmp_path):
    config = write_study(tmp_path, SUBCLASS, "build_sections = classmethod(lambda *_: None)")
    with pytest.raises(fexframe.PluginError, match=r"build_sections\(\) must be of type"):
        fexframe.run(config, tmp_path / "out")


def test_pickled_subclass_keeps_source_file(tmp_path):
    write_study(tmp_path, SUBCLASS, "pass")
    cls = file_loader.load_classes(tmp_path / "study.py")["Study"]
    content = serialise_value(cls)
    del cls.__fexframe_file__  # unpickling in this process updates the original class
    assert file_loader.get_source_file(pickle.loads(content)) == tmp_path / "study.py"
