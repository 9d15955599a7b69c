"""Draws readme.png from generated data: python docs/images/readme.py"""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from sklearn.pipeline import make_pipeline

import gpuclust
from gpuclust.io.logs.interest import load_logs
from gpuclust.report import explain

SECTIONS = ("pricing", "docs", "blog", "jobs", "shop")
TOPICS = """
goal striker league referee stadium penalty coach keeper trophy season
oven flour butter garlic simmer sauce pastry roast pepper dough
stocks bonds bank fund profit loan market investor dividend budget
orbit rocket comet planet launch galaxy telescope lunar probe crater
guitar chord album melody drum singer concert lyrics tempo piano
vaccine clinic nurse dose fever patient therapy virus surgeon allergy
"""
random = np.random.default_rng(0)


def shapes():
    def curve(points, blur):
        return points + blur * (random.normal(size=points.size) + 1j * random.normal(size=points.size))

    turn, along = np.sqrt(random.uniform(0.05, 1, 600)), random.uniform(0, 1, 600)
    spiral, ring = 2.2 * turn * np.exp(8j * turn), np.exp(2j * np.pi * along)
    parts = [curve(spiral, 0.06), curve(-spiral, 0.06), curve(4.3 + 1j + 1.35 * ring, 0.07)]
    parts += [
        curve(np.full(250, 4.3 + 1j), 0.24),
        curve(2.9 + 2.8 * along + 1j * (0.4 * np.sin(9 * along) - 1.6), 0.07),
    ]
    parts += [curve(-2 + 7.5 * along + 1j * (0.9 * (2 * along - 1) ** 2 - 3.7), 0.1)]
    points = np.concatenate(parts)
    rows = np.column_stack([points.real, points.imag])
    return explain(gpuclust.MSTClustering().fit(rows), rows)


def visitors():
    lines = ["user,page,time"]
    for user in range(2000):
        home, time = random.integers(len(SECTIONS)), 1_700_000_000 + 600 * user
        for _ in range(random.integers(6, 16)):
            section = SECTIONS[home if random.random() < 0.75 else random.integers(len(SECTIONS))]
            time += random.integers(5, 120)
            lines.append(f"u{user},/{section}/{random.choice(['', '', 'a', 'b', 'c'])},{time}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "views.csv").write_text("\n".join(lines))
        dataset = load_logs(Path(folder, "views.csv"))
    return explain(gpuclust.FuzzyCMeans().fit(dataset.features), dataset)


def documents():
    words, shares = np.array([line.split() for line in TOPICS.strip().splitlines()]), 1 / np.arange(1, 11)
    texts = []
    for topic in random.integers(len(words), size=2400):
        topics = np.where(random.random(14) < 0.8, topic, random.integers(len(words), size=14))
        texts.append(" ".join(words[topics, random.choice(10, 14, p=shares / shares.sum())]))
    return explain(make_pipeline(gpuclust.DocumentVectorizer(), gpuclust.AntClustering()).fit(texts), texts)


figure = Figure(figsize=(12, 4.2), layout="constrained")
figure.get_layout_engine().set(wspace=0.02, w_pad=0.08, h_pad=0.08)
panels = {"gpuclust table": shapes(), "gpuclust logs": visitors(), "gpuclust docs": documents()}
for ax, (command, report) in zip(figure.subplots(1, 3), panels.items(), strict=True):
    report.plot_map(ax, names=report.dataset.kind != "table")
    ax.set_aspect("equal", adjustable="datalim")
    ax.add_patch(Rectangle((0, 0), 1, 1, transform=ax.transAxes, facecolor="#f5f6f9", zorder=0))
    ax.margins(0.07)
    ax.set_title(command, family="monospace", weight="bold", size=13, color="#1c2433")
    ax.text(0.5, -0.02, report.headline, transform=ax.transAxes, ha="center", va="top", color="#5f6b7d")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=120)
