"""Decomposers, which fit a linear basis to the rows of a matrix."""

from fexframe import Component, hookimpl


@hookimpl
def fexframe_decomposers() -> list[Component]:
    return [
        Component("pca", "Principal components of all rows", f"{__name__}.pca:Pca"),
        Component(
            "groupwise-pca", "Principal components of each label", f"{__name__}.pca:GroupwisePca"
        ),
        Component("lda", "Fisher's discriminants, after a PCA", f"{__name__}.lda:Lda"),
    ]
