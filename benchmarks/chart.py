"""Draws the charts of the manual."""

import matplotlib.pyplot as plt

STYLES = [("#0b5cad", "o", 70), ("#d9822b", "s", 30), ("#5f6b7a", "^", 36), ("#2e9467", "D", 26)]
plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fingerprint"})


def draw_hashing(results, tools, path):
    figure, axes = plt.subplots(figsize=(8, 4.4), layout="constrained")
    for tool, (colour, marker, size) in zip(tools, STYLES, strict=True):
        times = [row[tool] for row in results.values()]
        label = "fingerprint" if tool == "ours" else tool
        axes.scatter(times, list(results), size, colour, marker, label=label, zorder=2)
    axes.set(xscale="log", xlabel="Milliseconds to hash (log scale; left is faster)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.grid(color="#e4e7eb")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=len(tools), frameon=False)
    figure.savefig(path, metadata={"Date": None})


def draw_changes(results, tools, path):
    figure, panels = plt.subplots(1, 2, figsize=(8, 2.8), layout="constrained", sharey=True)
    titles = {"Rows computed": "{:,.0f}", "Seconds": "{:.2f}"}
    for column, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        for side, tool in enumerate(tools):
            places = [place + 0.38 * side - 0.19 for place in range(len(results))]
            lengths = [figures[side][column] for figures in results.values()]
            bars = axes.barh(places, lengths, 0.36, color=STYLES[side][0], label=tool)
            axes.bar_label(bars, fmt=titles[title], padding=3)
        axes.set(title=title, xticks=[], yticks=range(len(results)), yticklabels=list(results))
        axes.margins(x=0.15)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower right", ncols=len(tools), frameon=False)
    figure.savefig(path, metadata={"Date": None})
