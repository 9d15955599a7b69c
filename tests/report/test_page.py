"""What the HTML page holds, and the notebook plots."""

import io
import json
import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse

from gpuclust.preprocessing.fields import Field
from gpuclust.selection.choice import Choice
from tests.report.planted import planted_report, table_report


def data_of(page):
    return json.loads(re.search('type="application/json">(.*?)</script>', page, re.S)[1])


def test_the_page_refers_to_nothing_outside_it(awkward_report, tmp_path):
    awkward_report.to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"<img|<link|url\(|@import|https?:|href=\"[^#]", page)
    assert page.count("<script") == page.count("</script") == 2


def test_a_million_rows_in_thousands_of_clusters_stay_under_5_mb():
    random = np.random.default_rng(0)
    labels = np.arange(1_000_000) % 5000
    rows = random.normal(size=(5000, 8)).astype(np.float32)[labels]
    choice = Choice(5000, "So.", True, np.arange(1, 100_000), random.random(99_999))
    report = planted_report(
        rows[:, :2], labels, profile=rows, choice=choice, names=["很长的名字" * 50 + str(j) for j in range(8)]
    )
    page = report.to_html()
    assert len(page.encode()) < 5_000_000 and len(data_of(page)["ids"]) == 10_000
    assert "5,000 clusters among 1,000,000 rows" in page and "4,500 smaller clusters" in page
    assert "a sample of 10,000 of the 1,000,000 rows" in page
    assert len(report.to_dict()["clusters"]) == len(report.names) == len(report.profile["size"]) == 5000


def test_long_texts_are_cut_to_stay_under_5_mb():
    labels = np.arange(10_000) % 3
    texts = ["股票<" * 100] * 10_000
    terms = sparse.csr_matrix(np.eye(3)[labels])
    page = planted_report(labels[:, None], labels, kind="docs", profile=terms, captions=texts, ids=texts).to_html()
    assert len(page.encode()) < 5_000_000 and data_of(page)["captions"][0].startswith("股票<股票<")


def test_of_a_wide_table_the_page_says_how_many_columns_it_holds():
    labels = np.arange(200) % 2
    rows = np.random.default_rng(0).normal(size=(200, 130))
    rows[:, 129] += 9 * labels
    page = planted_report(rows[:, :2], labels, profile=rows).to_html()
    columns = data_of(page)["columns"]
    assert columns[0]["name"] == "c129" and f"{len(columns)} of the 130" in page and "Part is shown" in page
    np.testing.assert_allclose(columns[0]["values"], rows[:, 129], rtol=1e-6)


@pytest.mark.parametrize("rows", [True, False])
def test_rows_can_be_left_out(rows):
    labels = np.repeat([0, 1, 2, -1], [50, 50, 1, 1])
    spend = np.where(np.arange(102) >= 100, 777_777, 10 + 50 * labels)
    report = table_report(
        [(Field("spend", "number"), spend)],
        labels,
        [(Field("salary", "number"), spend + 111_111)],
        ids=[f"secret{i}" for i in range(102)],
        notes=["first 'hunter2'"],
        options={"rows": rows, "warnings": ["row 'hunter3'"]},
    )
    page = report.to_html()
    private = ["secret", "hunter2", "hunter3", "777,777", "888,888", "<script"]
    assert [text in page for text in private] == [rows] * len(private)
    assert "low spend" in page and ("holds no rows" in page) != rows


@pytest.mark.filterwarnings("ignore:Glyph")
def test_the_plots_show_the_reports_numbers(awkward_report):
    figure = Figure()
    axes = figure.subplots(4)
    np.testing.assert_array_equal(
        awkward_report.plot_map(axes[0]).collections[0].get_offsets(), awkward_report.map.points
    )
    assert [bar.get_width() for bar in awkward_report.plot_sizes(axes[1]).patches] == [30, 30, 30]
    assert [bar.get_height() for bar in awkward_report.plot_count(axes[2]).patches] == [0, 0.2, 0.9, -0.1]
    assert awkward_report.plot_traits(0, axes[3]).get_yticklabels()[0].get_text() == "股票市场 (100% against 0%)"
    figure.savefig(io.BytesIO(), format="png")  # would raise if $...$ were taken for a formula


def test_a_page_replaces_only_an_earlier_page(tmp_path, awkward_report):
    for _ in range(2):
        awkward_report.to_html(tmp_path / "report.html")
    (tmp_path / "mine.html").write_text("my notes")
    with pytest.raises(ValueError, match="is not a gpuclust report"):
        awkward_report.to_html(tmp_path / "mine.html")
    assert (tmp_path / "mine.html").read_text() == "my notes"
