"""The accuracies of a study's variants, as tables and charts."""

import itertools
from collections.abc import Mapping

import attrs
import numpy as np
from matplotlib.ticker import MaxNLocator

from fexframe.classification import CrossValidationPlan, Method, cross_validate
from fexframe.components import create
from fexframe.errors import Failure, FexframeError
from fexframe.io import build_file_stems
from fexframe.report import Block, Number, ReportImage, Section, create_figure, render_chart
from fexframe.shape_models import LabelledDataset
from fexframe.stats import Estimate
from fexframe.studies import Scoreboard
from fexframe.workers import Runtime
from fexframe_plugins.studies.expression.results import ClassificationResult
from fexframe_plugins.studies.expression.settings import ExpressionSettings

_MAX_ANNOTATED_CLASSES = 12


def build_accuracy_sections(
    results: Mapping[str, ClassificationResult], scoreboard: Scoreboard
) -> list[Section]:
    """Return the sections on `results`, best first, and their `scoreboard`."""
    cv_plans = dict.fromkeys(result.cv_plan for result in results.values())
    blocks: list[Block] = [*dict.fromkeys(map(_describe_plan, cv_plans))]
    seconds = {label: Number(result.scores.seconds, ".2f") for label, result in results.items()}
    caption = "CPU time covers alignment, feature extraction and classification, not matching."
    blocks.append(scoreboard.build_summary_table({"CPU s per fold": seconds}, caption))
    if len(results) > 1:
        pairs = [
            (first, second)
            for first, second in itertools.combinations(results, 2)
            if results[first].cv_plan is results[second].cv_plan
        ]
        accuracies = scoreboard.estimates["accuracy"]
        blocks.append(_plot_accuracies({label: accuracies[label] for label in results}))
        blocks += scoreboard.build_comparison_tables(scoreboard.compare_variants(pairs))
    stems = build_file_stems(results)
    matrices = [_plot_confusion(label, stems[label], result) for label, result in results.items()]
    return [Section("Accuracy", blocks), Section("Confusion matrices", matrices)]


def build_length_section(
    settings: ExpressionSettings,
    dataset: LabelledDataset,
    cv_plan: CrossValidationPlan,
    runtime: Runtime,
) -> Section:
    """Return figure 11: the accuracy of FEx-D by length, in the first repetition of `cv_plan`."""
    cv_plan = attrs.evolve(cv_plan, repetitions=cv_plan.repetitions[:1])
    lengths = sorted(set(settings.figures.lengths))
    methods = {
        str(length): Method(
            settings.aligner,
            create("descriptor", "projection", basis={"use": "pca", "components": length}),
            settings.classifier,
        )
        for length in lengths
    }
    results = cross_validate(dataset, methods, cv_plan.repetitions, runtime, "Testing lengths")
    estimates = []
    for scores in results.values():
        if isinstance(scores, Failure):
            raise FexframeError(scores.reason)
        trials = ClassificationResult(cv_plan, scores).trials
        estimates.append(attrs.astuple(create("metric", "accuracy").estimate(trials)))
    accuracies, lower_bounds, upper_bounds = 100 * np.array(estimates, float).T
    with create_figure(5.2, 3) as figure:
        axes = figure.subplots()
        axes.fill_between(lengths, lower_bounds, upper_bounds, alpha=0.2)
        axes.plot(lengths, accuracies, "o-")
        axes.set(xlabel="coefficients of FEx-D", ylabel="accuracy, %")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        caption = (
            "Accuracy against descriptor length in the first repetition, with its 95% interval. "
            "Selecting a length from this curve biases its test accuracy upwards."
        )
        return Section("Descriptor length", [render_chart(figure, "descriptor_length", caption)])


def _describe_plan(cv_plan: CrossValidationPlan) -> str:
    folds = cv_plan.repetitions[0]
    repetitions = f"{len(cv_plan.repetitions)} repetition" + "s" * (len(cv_plan.repetitions) > 1)
    return (
        f"{len(cv_plan.scans)} scans of {len(set(cv_plan.subjects))} subjects have "
        f"{len(cv_plan.classes)} expressions, so chance is {1 / len(cv_plan.classes):.1%}. "
        f"In {repetitions}, {sum(map(len, folds))} subjects were split into {len(folds)} folds, "
        "and every component was refitted in each fold."
    )


def _plot_accuracies(accuracies: Mapping[str, Estimate]) -> ReportImage:
    with create_figure(6.4, 0.9 + 0.3 * len(accuracies)) as figure:
        axes = figure.subplots()
        for row, accuracy in enumerate(accuracies.values()):
            axes.plot(100 * np.array([accuracy.low, accuracy.high], float), [row, row], color="C0")
            axes.plot(100 * accuracy.value, row, "o", color="C0")
        axes.set_yticks(range(len(accuracies)), list(accuracies))
        axes.set(xlabel="accuracy, %", ylim=(len(accuracies) - 0.5, -0.5))
        return render_chart(figure, "accuracy", "Accuracy, with its 95% interval.")


def _plot_confusion(label: str, stem: str, result: ClassificationResult) -> ReportImage:
    classes, counts = result.cv_plan.classes, result.confusion_matrix
    column_labels = [*classes, "(failed)"] if counts[:, -1].any() else classes
    percentages = (100 * counts / counts.sum(1, keepdims=True).clip(1))[:, : len(column_labels)]
    size_inches = min(2 + 0.4 * len(classes), 9)
    with create_figure(size_inches + 0.9, size_inches - 0.4) as figure:
        axes = figure.subplots()
        image = axes.imshow(percentages, cmap="Blues", vmin=0, vmax=100)
        figure.colorbar(image, label="% of the row", shrink=0.8)
        axes.set_xticks(range(len(column_labels)), column_labels, rotation=45, ha="right")
        axes.set_yticks(range(len(classes)), classes)
        axes.set(xlabel="predicted label", ylabel="true label", title=label)
        if len(classes) <= _MAX_ANNOTATED_CLASSES:
            for (row, column), percentage in np.ndenumerate(percentages):
                colour = "white" if percentage > 55 else "black"
                axes.text(column, row, f"{percentage:.1f}", ha="center", va="center", color=colour)
        caption = f"{label}: the predictions of all repetitions, as percentages of each true label."
        return render_chart(figure, f"confusion_{stem}", caption)
