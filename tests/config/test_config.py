from collections.abc import Sequence
from pathlib import Path

import attrs
import pytest

from fexframe.components.options import unstructure_options
from fexframe.components.structuring import structure_options
from fexframe.config import Config, format_resolved_config
from fexframe.errors import ConfigError
from fexframe.kinds import Renderer
from fexframe.studies.runner import load_study

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.toml"))
STUDY = """
study = "expression"
dataset = { path = "scans" }
classifier = { use = "forest", trees = 7 }
"""
SWEEPS = """
[sweep.features]
"v1.0".descriptor = { use = "projection", basis = { components = 5 } }
lbp.descriptor = "lbp"

[sweep.classifier]
seeded.classifier.seed = 3
svm.classifier = { use = "svm" }
"""


@pytest.fixture
def load_variants(tmp_path):
    def write_and_load(text, *overrides):
        (tmp_path / "study.toml").write_text(text)
        return load_study(tmp_path / "study.toml", overrides)[2]

    return write_and_load


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("clasifier=svm", "unknown key 'clasifier'; did you mean 'classifier'"),
        ("classifier.tres=3", "unknown key 'classifier.tres'; did you mean 'trees'"),
        ("classifier=forrest", "did you mean 'forest'"),
        ("strategy=twostep", "did you mean 'two-step'"),
        ("study=expresion", "did you mean 'expression'"),
        ("classifier.trees=2.5", "classifier.trees must be an integer"),
        ("aligner.scale=no", "aligner.scale must be true or false"),
        ("descriptor={use='lbp', grid=[2.5, 2]}", r"grid\[0\] must be an integer"),
        ("descriptor={use='lbp', grid=[2]}", "grid must be a list of 2"),
        ("descriptor=concat", "'descriptor.parts' must be set"),
        ("subdivisions=9", "must be <= 4"),
        ("trees", "must have the form KEY=VALUE"),
    ],
)
def test_invalid_override_names_key_and_closest_match(load_variants, override, message):
    with pytest.raises(ConfigError, match=message):
        load_variants(STUDY, override)


def test_sweep_axes_form_cartesian_product(load_variants):
    variants = load_variants(STUDY + SWEEPS)
    assert list(variants) == ["v1.0 / seeded", "v1.0 / svm", "lbp / seeded", "lbp / svm"]
    assert unstructure_options(variants["lbp / seeded"].classifier) == {
        "use": "forest",
        "trees": 7,
        "seed": 3,
    }
    assert "trees" not in unstructure_options(variants["lbp / svm"].classifier)
    assert variants["v1.0 / svm"].descriptor.basis.components == 5


def test_override_accepts_quoted_label(load_variants):
    variants = load_variants(STUDY + SWEEPS, 'sweep.features."v1.0".descriptor.basis.components=2')
    assert len(variants) == 4
    assert variants["v1.0 / svm"].descriptor.basis.components == 2


def test_invalid_sweep_names_variant(load_variants):
    with pytest.raises(ConfigError, match=r"in variant 'v1\.0 / seeded'"):
        load_variants(STUDY + SWEEPS.replace("seed =", "sed ="))


def test_paths_resolve_against_file_and_overrides_against_cwd(load_variants, tmp_path, monkeypatch):
    (tmp_path / "working").mkdir()
    monkeypatch.chdir(tmp_path / "working")
    for directory in (tmp_path, tmp_path / "working"):
        (directory / "m.py").write_text("class M:\n    def match(self, source, target): ...")
    text = STUDY + 'matcher = "m.py:M"'
    overrides = ["dataset.path=scans", "matcher.use=m.py:M"]
    for directory, applied_overrides in [(tmp_path, []), (tmp_path / "working", overrides)]:
        settings = load_variants(text, *applied_overrides)["default"]
        assert settings.dataset.path == directory / "scans"
        assert unstructure_options(settings.matcher)["use"] == f"{directory / 'm.py'}:M"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_resolved_config_round_trips(example, load_variants):
    study, _, expected = load_study(example)
    reloaded = load_variants(format_resolved_config(study, expected))
    assert list(unstructure_options(reloaded).items()) == list(
        unstructure_options(expected).items()
    )


def test_structure_options_builds_component_sequence():
    @attrs.frozen
    class Settings:
        images: Sequence[Renderer]

    settings = structure_options({"images": ["depth", {"use": "curvature", "scale": 4}]}, Settings)
    assert settings.images[1].scale == 4.0


def test_config_file_accepts_bom_and_newlines_and_explains_syntax_errors(tmp_path):
    path = tmp_path / "study.toml"
    path.write_bytes(b"\xef\xbb\xbfa = 1\r\n")
    assert Config.from_file(path).tables == {"a": 1}
    for content, message in [
        ("a = 1".encode("utf-16"), "UTF-8"),
        (rb'a = "C:\Users"', "single quotes"),
        ("a = 1\r\nb = “c”".encode(), "line 2.*b = “c”"),
        ("a =\xa01".encode(), r"a =\\xa01"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ConfigError, match=message):
            Config.from_file(path)
    path.write_bytes(b"a = 1\rb = 2\r")
    assert Config.from_file(path).tables == {"a": 1, "b": 2}


def test_option_annotated_with_type_alias_is_validated():
    type Sizes = tuple[int, ...]
    settings_class = attrs.make_class("Settings", {"sizes": attrs.field(type=Sizes)})
    assert structure_options({"sizes": [1, 2]}, settings_class).sizes == (1, 2)
    with pytest.raises(ConfigError, match="must be an integer"):
        structure_options({"sizes": [1.5]}, settings_class)
