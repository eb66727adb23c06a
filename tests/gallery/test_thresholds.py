"""False-accept rates on simulated scores that differ from the built-in reference."""

import numpy as np
import pytest

from fexframe.gallery.thresholds import PHOTOGRAPHS, RENDERINGS, DecisionModel

REFERENCES = dict.fromkeys([PHOTOGRAPHS, RENDERINGS], np.array([-1.0, 1.0]))
SPLIT_COUNT, PROBE_COUNT = 30, 100


def draw_scores(rng, probe_count, template_offsets, scale):
    """Right-skewed impostor scores, with an offset for each probe and each template."""
    noise = rng.gamma(25, 0.2, (probe_count, len(template_offsets))) - 5
    return template_offsets + scale * (noise + rng.normal(0, 0.5, (probe_count, 1)))


def fit_model(rng, sources, offsets, scale, calibration_count):
    enrolment = draw_scores(rng, len(sources), offsets, scale)
    np.fill_diagonal(enrolment, np.nan)
    calibration = draw_scores(rng, calibration_count, offsets, scale)
    return DecisionModel.fit(
        np.arange(len(sources)),
        sources,
        {source: enrolment[sources == source] for source in set(sources)},
        np.vstack([enrolment[sources == PHOTOGRAPHS], calibration]),
        REFERENCES,
    )


@pytest.mark.parametrize("gallery_size", [5, 10, 40])
@pytest.mark.parametrize("source_cycle", [[PHOTOGRAPHS], [RENDERINGS], [PHOTOGRAPHS, RENDERINGS]])
@pytest.mark.parametrize(("calibration_count", "scale"), [(0, 1), (0, 1.5), (50, 2)])
def test_thresholds_bound_error_rates_of_unknown_camera(
    gallery_size, source_cycle, calibration_count, scale
):
    rng, sources, rates = (
        np.random.default_rng(gallery_size),
        np.resize(source_cycle, gallery_size),
        [],
    )
    for _ in range(SPLIT_COUNT):
        offsets = np.where(sources == PHOTOGRAPHS, 6, 2) + rng.normal(0, 0.3 * scale, gallery_size)
        model = fit_model(rng, sources, offsets, scale, calibration_count)
        impostor_scores = draw_scores(rng, PROBE_COUNT, offsets, scale)
        mated_scores = impostor_scores + 9 * scale * (np.arange(gallery_size) == 0)
        rates.append(
            [
                np.mean(
                    impostor_scores.max(axis=1) > model.identify_probes(impostor_scores, 0.05)[1]
                ),
                np.mean(impostor_scores > model.verify_probes(impostor_scores, 0.01)[1]),
                np.mean(mated_scores[:, 0] > model.identify_probes(mated_scores, 0.05)[1]),
            ]
        )
    fpir, far, tpir = np.mean(rates, axis=0)
    assert fpir <= 0.05 and far <= 0.01 and tpir > 0.9


def test_calibration_pairs_bound_heavy_tail():
    rng, sources = np.random.default_rng(0), np.full(10, RENDERINGS)
    calibration, impostor_scores = rng.lognormal(0, 1.5, (2, 2000, 10))
    enrolment = {RENDERINGS: np.empty((0, 10))}
    rates = []
    for scores in (calibration[:0], calibration):
        model = DecisionModel.fit(np.arange(10), sources, enrolment, scores, REFERENCES)
        rates.append(np.mean(impostor_scores > model.verify_probes(impostor_scores, 0.01)[1]))
    assert rates[0] > 0.03 and rates[1] == pytest.approx(0.01, abs=0.003)


def test_verify_probes_accepts_by_either_template():
    sources = np.array([PHOTOGRAPHS, RENDERINGS, RENDERINGS])
    empty_scores = np.empty((0, 3))
    enrolment = dict.fromkeys(sources, empty_scores)
    model = DecisionModel.fit(np.array([0, 0, 1]), sources, enrolment, empty_scores, REFERENCES)
    scores, thresholds = model.verify_probes(np.array([[50.0, 0, 0], [50, 40, 0]]), 0.01)
    assert (scores > thresholds).tolist() == [[False, False], [True, False]]
