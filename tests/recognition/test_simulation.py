import numpy as np

from fexframe import Needs, Runtime, create
from fexframe.matching.plan import MatchPlan
from fexframe.recognition import Simulation, get_texture_renderer
from fexframe.recognition.simulation import simulate_samples


def test_simulate_samples_renders_poses_and_lights():
    dataset = create("dataset", "people", subjects=1, expressions=[], landmarks=True)
    plan, renderer = MatchPlan(dataset.records()), get_texture_renderer()
    neutral = plan.load_registered(next(plan.run(Runtime(1))))

    def render_images(combine):
        simulation = Simulation(
            expressions=("blink",), poses=((20, 0),), lights=((1, 0, 0.5),), combine=combine
        )
        samples = simulate_samples(neutral, simulation, Needs(pictures=(renderer,)))
        return [sample.pictures[renderer] for sample in samples]

    blink_image, relit_image, rotated_image = render_images(combine=False)
    assert relit_image[:, 40:56].mean() > 1.3 * relit_image[:, 8:24].mean()
    assert np.abs(rotated_image - blink_image)[35:].mean() > 0.02
    assert len(render_images(combine=True)) == 7
