"""The papers' studies, those of landmarkers and matchers, and morphometrics."""

from fexframe import Component, hookimpl


@hookimpl
def fexframe_studies() -> list[Component]:
    return [
        Component(
            "expression",
            "Paper A: cross-validated expression recognition, and the morphable model",
            f"{__name__}.expression.study:ExpressionStudy",
        ),
        Component(
            "recognition",
            "Paper B: face recognition with and without simulated expressions",
            f"{__name__}.recognition.study:RecognitionStudy",
        ),
        Component(
            "landmarks",
            "The accuracy of landmarkers against reference points",
            f"{__name__}.landmarks.study:LandmarkStudy",
        ),
        Component(
            "matching",
            "The accuracy of matchers against dense truth or reference points",
            f"{__name__}.matching.study:MatchingStudy",
        ),
        Component(
            "morphometrics",
            "Group statistics of shape: Procrustes ANOVA, effect maps, asymmetry, repeatability",
            f"{__name__}.morphometrics.study:MorphometricsStudy",
        ),
    ]
