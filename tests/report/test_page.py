"""The HTML page, also as a browser draws it, and the notebook plots."""

import html
import io
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import gpuclust
from gpuclust.report import explain
from tests.cli import samples
from tests.report.planted import planted_report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = '<img src=x onerror="alert(1)">'
# The report forbids scripts, so a page around it takes the measurements.
PROBE = """<!DOCTYPE html><meta charset="utf-8"><body><script>
function measure(frame) {
  const page = frame.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
  document.querySelector("pre").textContent = JSON.stringify({
    titles: all(".card h3").map((each) => each.innerText),
    captions: all(".map .caption").map((each) => each.textContent),
    dots: all(".small-map use").map((each) => each.getBBox().width),
    map: all(".map")[0].getBoundingClientRect().height,
    curves: all(".curve").length,
    foreign: all("img, script, link, iframe").length,
    broken: all("a").filter((each) => !page.querySelector(each.getAttribute("href"))).length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
}</script><pre></pre><iframe onload="measure(this)" style="width: %dpx; height: 900px" srcdoc="%s"></iframe>"""


@pytest.fixture(scope="module")
def awkward_report():
    labels = samples.groups(90)
    return planted_report(
        samples.blobs(90),
        labels,
        kind="docs",
        profile=sparse.csr_matrix(np.eye(3)[labels]),
        names=["股票市场", MARKUP, "$\\frac{{ 7*7 }}$" + "x" * 500],
        ids=[MARKUP] * 90,
        captions=["</svg><script>alert(1)</script>\x00\udcff"] * 90,
        notes=[MARKUP],
        fitted={"candidate_counts_": np.arange(1, 5), "count_scores_": np.array([0, 0.2, 0.9, 0.1])},
    )


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
@pytest.mark.parametrize("width", [400, 1300])
def test_a_browser_draws_the_page_with_users_text_as_text(awkward_report, tmp_path, width):
    (tmp_path / "probe.html").write_text(PROBE % (width, html.escape(awkward_report.to_html())), encoding="utf-8")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    command = [CHROMIUM, *flags, f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, check=True).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))
    assert seen["titles"][:2] == ["股票市场", MARKUP] and seen["captions"][0] == "股票市场"
    assert len(seen["dots"]) == 6 and min(seen["dots"]) > 0 and seen["map"] > 100
    assert [seen[fact] for fact in ("curves", "foreign", "broken", "overflow")] == [1, 0, 0, 0]


def test_the_page_refers_to_nothing_outside_it(awkward_report, tmp_path):
    awkward_report.to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"<script|<img|<link|url\(|@import|https?:|href=\"[^#]", page)


def test_a_million_rows_in_thousands_of_clusters_stay_under_5_mb():
    random = np.random.default_rng(0)
    labels = np.arange(1_000_000) % 5000
    rows = random.normal(size=(5000, 8)).astype(np.float32)[labels]
    scores = {"candidate_counts_": np.arange(1, 100_000), "count_scores_": random.random(99_999)}
    report = planted_report(
        rows[:, :2], labels, profile=rows, fitted=scores, names=["很长的名字" * 50 + str(j) for j in range(8)]
    )
    page = report.to_html()
    assert len(page.encode()) < 2_000_000
    assert "5,000 clusters among 1,000,000 rows" in page and "4,500 smaller clusters" in page
    assert len(report.to_dict()["clusters"]) == 5000


@pytest.mark.parametrize("name", ["MSTClustering", "FuzzyCMeans", "AntClustering"])
def test_each_method_explains_its_count(name, backend):
    rows = samples.blobs(90)
    report = explain(getattr(gpuclust, name)(backend=backend).fit(rows), rows)
    assert report.choice.reason and "Why 3 clusters?" in report.to_html()
    assert report.map.method == ("ants" if name == "AntClustering" else "projection")


@pytest.mark.filterwarnings("ignore:Glyph")
def test_the_plots_show_the_reports_numbers(awkward_report):
    figure = Figure()
    axes = figure.subplots(4)
    np.testing.assert_array_equal(
        awkward_report.plot_map(axes[0]).collections[0].get_offsets(), awkward_report.map.points
    )
    assert [bar.get_width() for bar in awkward_report.plot_sizes(axes[1]).patches] == [30, 30, 30]
    assert [bar.get_height() for bar in awkward_report.plot_count(axes[2]).patches] == [0, 0.2, 0.9, 0.1]
    assert awkward_report.plot_traits(0, axes[3]).get_yticklabels()[0].get_text() == "股票市场 (100% against 0%)"
    figure.savefig(io.BytesIO(), format="png")  # would raise if $...$ were taken for a formula


def test_a_page_replaces_only_an_earlier_page(tmp_path, awkward_report):
    for _ in range(2):
        awkward_report.to_html(tmp_path / "report.html")
    (tmp_path / "mine.html").write_text("my notes")
    with pytest.raises(ValueError, match="is not a gpuclust report"):
        awkward_report.to_html(tmp_path / "mine.html")
    assert (tmp_path / "mine.html").read_text() == "my notes"
