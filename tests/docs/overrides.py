"""Differences between the documented commands and those that the tests run.

The keys of `SKIP_REASONS` and `EXTRA_OPTIONS` are regular expressions for a command or a block.
"""

# `PageRunner` validates these without running them.
SKIP_REASONS = {
    "make demo": "installs the project; tests/demonstration runs the demo",
    "make test": "installs the project, and runs these tests",
    "python benchmarks/": "takes minutes, on the reference data",
    "python ../shared/": "is not distributed; `write_inputs` replaces its output",
    "SLURMCluster": "needs a SLURM cluster",
    'use = "mediapipe"': "needs MediaPipe's models, which are not shipped",
}

# Options that are added to commands that are slow by default, or need a larger dataset.
EXTRA_OPTIONS = {
    "train-(landmarker|eyes)": "--views 20",
    "examples/expression": "--set evaluation.repeats=1 --set 'figures={model=false, lengths=[]}'",
    "examples/expression_bu3dfe": "--set matcher=flow"
    """ --set 'evaluation.expressions=["happiness", "surprise"]'""",
    "examples/expression_beyond": "--set 'sweep.descriptor.fused.descriptor.parts="
    """["projection", {use="eigenfaces", drop=0}]'""",  # a fold has too few components to drop any
    "examples/(recognition|lbp)": """--set 'simulation.expressions=["happiness"]'""",
    "examples/landmarks.toml -o build/landmarks$": "--set dataset.subjects=2",
    "examples/matching.toml": "--set dataset.subjects=1",
    "examples/drift.toml": "--set dataset.subjects=2",
    "--matcher elastix": "--set matcher.size=256",
    "--scheduler": "--set dataset.subjects=2 --set 'figures={model=false, lengths=[]}'"
    """ --set 'dataset.expressions=["fear", "sadness"]'""",
    "fexframe identify": "--strangers 0.2",  # four similar synthetic subjects raise the thresholds
    "fexframe animate": "--height 64",
}

# Commands that run before a page, mostly to create files that another page describes.
SETUP_COMMANDS = {
    "export.md": "fexframe match scans -o matched",
    "other-matchers.md": "rm scans/manifest.csv scans/[b-d]*",  # one subject: the matchers are slow
    "measure.md": "fexframe match scans -o matched",
    "running.md": "fexframe init",
    "formats.md": "fexframe model build scans -o model.npz",
}
