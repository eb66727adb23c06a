import numpy as np
import pytest

from fexframe import Cache, FexframeError, Needs, Record, Runtime, create, load_template
from fexframe.classification import Evaluation, Method, cross_validate, plan_cross_validation
from fexframe.shape_models.alignment import align_observations, fit_aligner
from fexframe.shape_models.observations import LabelledDataset, Observation


def build_records(subject_count, intensities=(1, 2, 3, 4), expressions="ab"):
    labels = [("neutral", None), *((name, level) for name in expressions for level in intensities)]
    return [
        Record(f"{index}{expression}{intensity}", None, f"p{index}", expression, intensity)
        for index in range(subject_count)
        for expression, intensity in labels
    ]


def build_plan(records, **options):
    return plan_cross_validation(records, Evaluation(**options), needs_neutral=True)


def test_plan_defaults_follow_paper_protocol():
    plan = build_plan(build_records(100))
    assert {scan.intensity for scan in plan.scans} == {3, 4}
    assert len(set(plan.repetitions)) == 100
    for folds in plan.repetitions:
        assert [len(fold) for fold in folds] == [6] * 10
        assert len({subject for fold in folds for subject in fold}) == 60
    assert not plan.notes


def test_plan_notes_deviations_for_small_dataset():
    plan = build_plan(build_records(8, [4])[1:])
    assert [len(folds) for folds in plan.repetitions] == [7]
    for text in ("no neutral scan: p0", "1 of the 2 intensities", "7 subjects, not the 60"):
        assert text in " ".join(plan.notes)


def test_plan_selects_expressions_and_keeps_scans_without_intensity():
    records = build_records(3, [None], ["wink", "pout", "yaw"])
    plan = build_plan(records, expressions=("wink", "pout"))
    assert (plan.classes, len(plan.scans)) == (["pout", "wink"], 6)
    with pytest.raises(FexframeError, match="did you mean 'wink'"):
        build_plan(records, expressions=("wnk",))


def test_cross_validate_scores_chance_on_noise_unless_basis_is_prefitted():
    plan = build_plan(build_records(20, [1], "abcdef"), folds=5, repeats=1)
    template, rng = load_template(), np.random.default_rng(0)
    neutral = Observation("", template.vertices, np.ones(len(template.vertices), bool))
    observations = [
        Observation(subject, rng.normal(template.vertices, 0.1), neutral.supported, neutral)
        for subject in plan.subjects
    ]
    aligner = create("aligner", "procrustes", region="all")
    descriptor, prefitted_descriptor = (
        create("descriptor", "projection", basis="groupwise-pca") for _ in range(2)
    )
    fitted_aligner = fit_aligner(aligner, observations, template)
    samples = align_observations(fitted_aligner, observations, template, by_subject=True)
    prefitted_descriptor.fit(samples, plan.labels)

    class LeakingDescriptor:
        needs = Needs(shape=True, neutral=True)
        transform = staticmethod(prefitted_descriptor.transform)

        def fit(self, samples, labels):
            pass

    svm = create("classifier", "svm", folds=3)
    methods = {
        "refitted": Method(aligner, descriptor, svm),
        "prefitted": Method(aligner, LeakingDescriptor(), svm),
    }
    dataset = LabelledDataset(template, observations, plan.labels)
    scores = cross_validate(dataset, methods, plan.repetitions, Runtime(1, Cache(None)))
    true_classes = np.unique(plan.labels, return_inverse=True)[1]
    assert (scores["refitted"].predicted_classes == true_classes).mean() < 0.28
    assert (scores["prefitted"].predicted_classes == true_classes).mean() > 0.7


def test_cross_validate_sends_unfitted_components_to_workers(true_observations):
    observations, labels = zip(*true_observations[1], strict=True)
    dataset = LabelledDataset(load_template(), observations, labels)
    subjects = sorted({observation.subject for observation in observations})
    descriptor = create("descriptor", "concat", parts=["projection", "joint-fit"])
    methods = {"": Method(create("aligner", "robust"), descriptor, create("classifier", "nearest"))}
    repetitions = [(tuple(subjects[::2]), tuple(subjects[1::2]))]
    serial_scores, parallel_scores = (
        cross_validate(dataset, methods, repetitions, Runtime(job_count))[""]
        for job_count in (1, 2)
    )
    np.testing.assert_array_equal(serial_scores.values, parallel_scores.values)
