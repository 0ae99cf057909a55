"""The files that the experiments write."""

from pathlib import Path

from napari_uqrecon.io.output import Output, starts_with_all

FIGURES = ("hu_figure_1", "hu_figure_2", "james_figure_2", "james_figure_3", "james_figure_4")


def experiment_output(folder: Path, overwrite: bool) -> Output:
    """Each file is known by the summary beside it."""

    def is_ours(path: Path) -> bool:
        summary = folder / "summary.json"
        is_curve = starts_with_all(summary, '"hu"', '"noise_variance_error"')
        is_uci = starts_with_all(summary, '"rmse_deviation"', '"nll_deviation"')
        return {".png": is_curve, ".md": is_uci}.get(path.suffix, is_curve or is_uci)

    names = ["summary.json", "table.md", *(f"{name}.png" for name in FIGURES)]
    return Output(folder, names, "an experiment's output", is_ours, overwrite)
