"""Each control of the page, in Chromium."""

import shutil
from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from gpuclust.preprocessing.fields import Field
from gpuclust.selection.choice import Choice
from tests.report.planted import MARKUP, planted_report, table_report

COUNT = 300
LABELS = np.arange(COUNT) % 3
# Where the centre of each dot of some paths is on the screen, by the browser's own geometry.
DOTS = """(selector) => [...document.querySelectorAll(selector)].flatMap((path) =>
  [...path.getAttribute("d").matchAll(/M([\\d.]+) ([\\d.]+)/g)].map(([, x, y]) => {
    const point = new DOMPoint(x, y).matrixTransform(document.getElementById("view").getScreenCTM());
    return [point.x, point.y];
  }))"""
BOXES = "(nodes) => nodes.map((node) => node.getBoundingClientRect()).map((r) => [r.left, r.top, r.right, r.bottom])"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)  # with none on the PATH, Playwright's own


@pytest.fixture(scope="module")
def tab(browser):
    """One tab with scripts and one without serve all tests, since each new one starts a process."""
    return cache(lambda scripts: browser.new_page(java_script_enabled=scripts))


@pytest.fixture
def visit(tab, tmp_path):
    """Opens a page from a file. It may ask for nothing else, and may give no error, dialog or policy violation."""
    complaints, path = [], tmp_path / "report.html"
    listeners = dict.fromkeys(("console", "pageerror", "dialog"), lambda complaint: complaints.append(str(complaint)))
    listeners["request"] = lambda request: request.url == path.as_uri() or complaints.append(request.url)

    def visit(text, width=1400, java_script_enabled=True):
        path.write_text(text, encoding="utf-8")
        page = tab(java_script_enabled)
        page.set_viewport_size({"width": width, "height": 1100})
        page.mouse.move(0, 0)
        for event, listener in listeners.items():
            page.on(event, listener)
            listening.callback(page.remove_listener, event, listener)
        page.goto(path.as_uri())
        return page

    with ExitStack() as listening:
        yield visit
    assert not complaints


@pytest.fixture(scope="module")
def report():
    random = np.random.default_rng(0)
    born, spend = 1950 + 21 * LABELS + random.normal(0, 2, COUNT), 1000 + 25 * LABELS**2 + random.normal(0, 4, COUNT)
    born[7], spend[7] = 1990, 1000.25  # far from all others
    plan = Field("plan", "category", width=2, levels=["Básico", MARKUP])
    described = [(Field("churn", "flag"), np.arange(COUNT) < 60), (plan, np.eye(2)[1 * (np.arange(COUNT) >= 20)])]
    return table_report(
        [(Field("born", "number"), born), (Field("spend", "number"), spend)],
        LABELS,
        [*described, (Field(MARKUP, "date"), np.where(LABELS, 365, np.nan))],
        ids=[f"C{number}" for number in range(COUNT)],
        choice=Choice(3, "So.", True, np.arange(1, 6), np.array([0, 2, 9, 1, 3.0]), np.array([3, 5, 2])),
    )


@pytest.fixture
def page(visit, report):
    return visit(report.to_html())


def dots(page, selector="#dots path"):
    return np.array(page.evaluate(DOTS, selector)).reshape(-1, 2)


def place_of(page, name):
    page.fill("#search", name)
    [place] = dots(page, "#ring")
    page.fill("#search", "")
    return place


def assert_names_are_whole_and_off_the_dots(page, points):
    boxes = np.array(page.locator(".tag .caption").evaluate_all(BOXES))
    [frame] = page.locator("#map").evaluate_all(BOXES)
    assert (boxes[:, :2] >= frame[:2]).all() and (boxes[:, 2:] <= frame[2:]).all()
    assert not ((points[:, None] > boxes[:, :2]) & (points[:, None] < boxes[:, 2:])).all(axis=2).any()
    assert "…" not in page.text_content("#tags")


def test_the_buttons_zoom_and_reset(page):
    before = dots(page)
    page.click("#zoom-in")
    page.click("#zoom-in")
    page.click("#zoom-out")
    np.testing.assert_allclose(np.ptp(dots(page), axis=0), 2 * np.ptp(before, axis=0), rtol=1e-3)
    page.click("#reset")
    np.testing.assert_allclose(dots(page), before, atol=0.1)


def test_the_wheel_zooms_about_the_pointer_and_dragging_pans(page):
    before = dots(page)
    page.mouse.move(*before[0])
    page.mouse.wheel(0, -300)
    expect(page.locator("#map.zoomed")).to_be_visible()
    zoomed = dots(page)
    assert abs(zoomed[0] - before[0]).max() < 2 and np.ptp(zoomed[:, 0]) > 2 * np.ptp(before[:, 0])
    expect(page.locator(".tag")).not_to_have_count(0)
    assert_names_are_whole_and_off_the_dots(page, zoomed)
    page.mouse.down()
    page.mouse.move(*(before[0] + [-40, 30]), steps=3)
    page.mouse.up()
    np.testing.assert_allclose(dots(page) - zoomed, np.tile([-40, 30], (COUNT, 1)), atol=1)
    expect(page.locator("#inspector")).to_be_hidden()  # a drag is no click


def test_pointing_shows_a_row_and_clicking_keeps_it(page):
    place = place_of(page, "C7")
    page.mouse.move(*place)
    tooltip = page.locator("#tooltip")
    expect(tooltip.locator("b")).to_have_text("C7")
    shown = dict(zip(tooltip.locator("dt").all_inner_texts(), tooltip.locator("dd").all_inner_texts(), strict=True))
    assert shown == {"churn": "yes", "plan": "Básico", MARKUP: "1971-01-01", "born": "1990", "spend": "1,000.25"}
    page.mouse.click(*place)
    page.mouse.move(0, 0)
    expect(tooltip).to_be_hidden()
    expect(page.locator("#inspector")).to_contain_text("cluster 1: ")
    page.click("#inspector .close")
    expect(page.locator("#inspector")).to_be_hidden()


def test_search_finds_an_id_or_a_value_and_a_miss_points_to_the_labels(page):
    page.fill("#search", "c29")
    expect(page.locator("#inspector > b")).to_have_text("C29")
    assert len(dots(page, "#matches")) == 11  # and C290 to C299
    page.fill("#search", "basico")
    expect(page.locator("#inspector")).to_contain_text("Found 20 among the 300 rows")
    page.locator("#inspector .result").nth(4).click()
    expect(page.locator("#inspector > b")).to_have_text("C4")
    page.fill("#search", "C300")
    expect(page.locator("#inspector")).to_contain_text(
        "Not found among the 300 rows in this page. Every row is in labels.csv"
    )
    assert not len(dots(page, "#matches"))


def test_any_column_colours_the_dots(page):
    def sizes():
        colors = page.locator("#legend .swatch").evaluate_all(
            "(all) => all.map((s) => s.style.getPropertyValue('--color'))"
        )
        names = page.locator("#legend > span").all_inner_texts()
        return {name: len(dots(page, f'#dots [stroke="{color}"]')) for name, color in zip(names, colors, strict=True)}

    page.select_option("#colour", "churn")
    assert sizes() == {"no": 240, "yes": 60}
    page.select_option("#colour", "plan")
    assert sizes() == {"Básico": 20, MARKUP: 280}
    page.select_option("#colour", MARKUP)
    assert sizes() == {"missing": 100, "1971-01-01": 200}
    page.select_option("#colour", "born")
    assert list(sizes().values()) == [50] * 6 and next(iter(sizes())).startswith("194")
    page.select_option("#colour", "cluster")
    assert not sizes() and len(dots(page, "#dots .layer-2")) == 100


def test_the_levels_switch_the_map_and_the_list(page, report):
    assert page.locator("#levels button").all_inner_texts() == ["2", "3", "5"]
    page.click('#levels [data-level="5"]')
    sizes = np.bincount(report.estimator.labels_at(5, report.dataset.features)).tolist()
    assert [len(dots(page, f"#dots .layer-{cluster}")) for cluster in range(5)] == sizes
    listed = page.locator(".sizes tr[data-cluster]:visible .figure").all_inner_texts()
    assert [int(text.split()[0]) for text in listed] == sizes and page.locator(".tag").count() == 5
    page.click('#levels [data-level="3"]')
    assert page.locator(".sizes tr[data-cluster]:visible").count() == page.locator(".tag").count() == 3


def test_a_name_picks_out_its_cluster_and_leads_to_its_card(page):
    assert_names_are_whole_and_off_the_dots(page, dots(page))
    page.hover('.sizes [data-level="3"] [data-cluster="1"]')
    expect(page.locator("#dots .layer-0")).to_have_css("opacity", "0.12")
    expect(page.locator("#dots .layer-1")).to_have_css("opacity", "1")
    page.click('.tag[data-cluster="2"] .number')
    expect(page.locator("#cluster-2")).to_be_in_viewport()


def test_without_scripts_the_page_still_reads(visit, report):
    page = visit(report.to_html(), java_script_enabled=False)
    assert page.locator(".card h3").all_inner_texts() == report.names
    assert " ".join(page.locator('.tag[data-cluster="0"] .caption').all_text_contents()) == report.names[0]
    assert_names_are_whole_and_off_the_dots(page, dots(page, 'defs [id^="dots-"]'))
    assert page.locator("#dots use").first.bounding_box()["width"] > 50 and page.is_visible(".heat")
    assert not page.is_visible("#controls") and page.locator(".sizes > table:visible").count() == 1


def test_the_page_works_in_a_notebooks_frame(visit, report):
    frame = visit(report._repr_html_()).frame_locator("iframe")
    frame.locator("#search").fill("C7")
    expect(frame.locator("#inspector > b")).to_have_text("C7")
    frame.locator('.sizes a[href="#cluster-2"]').click()
    expect(frame.locator("#cluster-2:target")).to_be_in_viewport()


def test_no_script_but_the_pages_own_may_run(browser, report):
    with browser.new_page() as page:
        page.set_content(report.to_html().replace("</main>", "<script>document.title = 'ran'</script></main>"))
        expect(page.locator("#controls")).to_be_visible()
        assert page.title() == report.headline


@pytest.mark.parametrize("width", [400, 1300])
def test_users_text_stays_text(visit, awkward_report, width):
    page = visit(awkward_report.to_html(), width)
    assert page.locator(".card h3").all_inner_texts()[:2] == ["股票市场", MARKUP]
    page.select_option("#colour", MARKUP)
    page.fill("#search", "</SCRIPT> 股票")
    expect(page.locator("#inspector")).to_contain_text("Found 30")
    page.locator("#inspector .result").first.click()
    page.locator("#map").scroll_into_view_if_needed()
    page.mouse.move(*dots(page, "#ring")[0])
    for panel in ("#inspector", "#tooltip"):
        expect(page.locator(panel)).to_contain_text(MARKUP)
        expect(page.locator(panel)).to_contain_text("</svg></script><script>alert(1)</script><!--")
    assert page.locator("img, link, iframe").count() == 0 and page.locator("script").count() == 2
    links = page.locator("a[href]").evaluate_all("(all) => all.map((a) => a.getAttribute('href'))")
    assert all(page.locator(link).count() == 1 for link in set(links))
    assert page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth") == 0


def test_the_degrees_of_a_real_map_follow_the_zoom(visit):
    degrees = np.array([[50.0, 10], [40, -10], [60, 30]])[LABELS]
    page = visit(planted_report(np.radians(degrees), LABELS, profile=degrees, metric="haversine").to_html())
    page.mouse.dblclick(*(dots(page)[0] + [60, 40]))
    expect(page.locator("#map.zoomed")).to_be_visible()
    [box] = page.locator(".degrees text", has_text="10°E").evaluate_all(BOXES)
    assert abs(box[0] - dots(page)[0, 0]) < 6
