"""The web page in a browser, judged by what it draws."""

import base64
import os
import shutil
from io import BytesIO

import numpy as np
import pytest
from matplotlib.image import imread

from relpu_pyg import io
from relpu_pyg.cli import main

webdriver = pytest.importorskip("selenium.webdriver")
OFFLINE = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
MARKUP = "<img src=x onerror=document.title=1>"
NEXT_FRAME = "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in ["--headless", "--disable-gpu", "--window-size=900,700", *OFFLINE.split(), *as_root]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture
def page(browser, tmp_path, sphere):
    """A ball of radius 10 at survey coordinates, with ground below and a building above."""
    pos = 10 * sphere(40_000)
    fields = {"classification": np.where(pos[:, 2] < 0, 2, 6).astype(np.uint8), "synthetic": pos[:, 0] > 0}
    io.write(tmp_path / "in.npz", io.Cloud(pos + np.array([494_000, 4_877_000, 130]), fields | {"heat": pos[:, 0]}))
    with np.load(tmp_path / "in.npz") as arrays:
        np.savez(tmp_path / "ball.npz", **arrays, **{MARKUP: pos[:, 1]})
    front = ["--up", "z", "--azimuth", "0", "--elevation", "0"]
    assert main(["view", str(tmp_path / "ball.npz"), *front, "-o", str(tmp_path / "ball.html")]) == 0
    browser.get((tmp_path / "ball.html").as_uri())
    yield browser
    assert not browser.get_log("browser")


def picture(page):
    """The canvas as RGBA, at rest."""
    page.execute_async_script(NEXT_FRAME)
    url = page.execute_script("drawFull(); return document.querySelector('canvas').toDataURL()")
    return imread(BytesIO(base64.b64decode(url.partition(",")[2])))


def mean_color(image):
    return image[image[..., 3] > 0, :3].mean(0)


def choose(page, menu, text):
    next(o for o in page.find_elements("css selector", f"#{menu} option") if o.text == text).click()


def legend(page):
    return page.find_element("id", "legend").text


def test_the_menu_changes_the_colours_and_the_legend(page):
    top, bottom = np.array_split(picture(page), 2)
    assert legend(page).startswith("height: 120.2") and mean_color(top)[0] > mean_color(bottom)[0] + 0.2
    choose(page, "color", "class")
    top, bottom = map(mean_color, np.array_split(picture(page), 2))
    assert "2 ground" in legend(page) and "6 building" in legend(page)
    assert top[1] / top[0] == pytest.approx(0x57 / 0xE4, abs=0.03)
    assert bottom[1] / bottom[0] == pytest.approx(0x81 / 0xB5, abs=0.03)
    choose(page, "color", "measured or new")
    assert legend(page).endswith("measurednew")
    choose(page, "color", MARKUP)
    assert legend(page).startswith(MARKUP) and not page.find_elements("tag name", "img")


def test_a_cross_section_is_the_ring_at_its_place(page):
    def radii():
        rows, columns = np.nonzero((image := picture(page))[..., 3])
        return np.hypot(rows - image.shape[0] / 2, columns - image.shape[1] / 2) / min(image.shape[:2]) * 2 * 10.6

    assert radii().min() < 1
    for axis in "zyx":
        choose(page, "section", axis)
        assert radii() == pytest.approx(10, abs=0.3)
    page.find_element("id", "at").send_keys(webdriver.Keys.PAGE_UP * 3)
    place = float(page.find_element("id", "place").text.split()[2]) - 494_000
    assert place == pytest.approx(6, abs=0.05) and radii() == pytest.approx(8, abs=0.45)
    page.find_element("id", "width").send_keys(webdriver.Keys.END)
    assert radii().min() < 1


def test_dragging_turns_the_wheel_zooms_and_a_double_click_resets(page):
    start, canvas = picture(page), page.find_element("tag name", "canvas")
    webdriver.ActionChains(page).move_to_element(canvas).click_and_hold().move_by_offset(0, 200).release().perform()
    assert mean_color(picture(page))[0] > mean_color(start)[0] + 0.1  # The top, which is red, has come to the front.
    webdriver.ActionChains(page).scroll_from_origin(
        webdriver.common.actions.wheel_input.ScrollOrigin(canvas, 0, -200), 0, 400
    ).perform()
    assert picture(page)[..., 3].sum() < 0.6 * start[..., 3].sum()
    webdriver.ActionChains(page).double_click(canvas).perform()
    assert np.array_equal(picture(page), start)


def test_a_draft_covers_what_the_full_picture_does(page):
    share = picture(page)[..., 3].mean()
    url = page.execute_script(
        "const [panel] = panels, rows = new Int32Array(5 * panel.rows.length).map((_, i) => panel.rows[i / 5 | 0]);"
        "draw({ ...panel, rows }, true); return panel.canvas.toDataURL()"
    )
    assert imread(BytesIO(base64.b64decode(url.partition(",")[2])))[..., 3].mean() == pytest.approx(share, rel=0.05)
