"""Figures. They are drawn without pyplot, so no window opens and the user's own figures are left alone."""

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from attnlab.runs.directory import RunDirectory


def draw_loss_curve(directory: RunDirectory) -> None:
    """Writes loss.png: both losses beside the validation scores."""
    train, valid = directory.metrics("train"), directory.metrics("valid")
    figure = Figure(figsize=(9, 3.5), dpi=120, layout="constrained")
    losses, scores = figure.subplots(1, 2, sharex=True)

    for lines, label, style in ((train, "training, with dropout", ".-"), (valid, "validation", "o-")):
        losses.plot(
            [line["step"] for line in lines], [line["loss"] for line in lines], style, label=label, markersize=4
        )
    losses.set(ylabel="loss (nats per token)", yscale="log")
    low, high = losses.get_ylim()
    losses.yaxis.set_major_locator(
        MaxNLocator(6) if high < 10 * low else LogLocator(subs=(1, 3) if high < 1e3 * low else (1,))
    )
    losses.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    losses.yaxis.set_minor_formatter(NullFormatter())

    for index, (name, label) in enumerate({"bleu": "BLEU", "chrf": "chrF", "exact_match": "exact match"}.items(), 2):
        values = [line[name] for line in valid]
        scores.plot([line["step"] for line in valid], values, "o-", label=label, color=f"C{index}", markersize=4)
    scores.set(ylabel="validation score (0 to 100)")

    for axes in (losses, scores):
        axes.set(xlabel="step", xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 2.5, 5, 10]))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(frameon=False)
    figure.savefig(directory.path / "loss.png")
