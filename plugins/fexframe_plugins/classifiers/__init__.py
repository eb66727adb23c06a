"""Classifiers, which score feature vectors against classes."""

from fexframe import Component, hookimpl

_CLASSIFIERS = (
    ("svm", "One-against-one RBF support vector machine, with a grid search", "svm:Svm"),
    ("lda", "Linear discriminant analysis with shrinkage", "estimators:Lda"),
    ("forest", "An ensemble of randomised trees", "estimators:Forest"),
    ("nearest", "Nearest neighbour, with a choice of distance", "nearest:Nearest"),
    ("sklearn", "Any scikit-learn classifier, by name", "estimators:Sklearn"),
)


@hookimpl
def fexframe_classifiers() -> list[Component]:
    return [
        Component(name, summary, f"{__name__}.{target}") for name, summary, target in _CLASSIFIERS
    ]
