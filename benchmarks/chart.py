"""Draws the hashing times, a row for each workload."""

import matplotlib.pyplot as plt

STYLES = [("#0b5cad", "o", 70), ("#d9822b", "s", 30), ("#5f6b7a", "^", 36), ("#2e9467", "D", 26)]


def draw(results, tools, path):
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fingerprint"})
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
    figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)
