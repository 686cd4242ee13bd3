import base64
import json
import re

import numpy as np
import pytest
import trimesh
from matplotlib.image import imread

from relpu_pyg.cli import main
from relpu_pyg.evaluation import Panel, View, draw_panels, panels_html
from relpu_pyg.visualization import page

UTM = np.array([494_000, 4_877_000, 130])
FRONT = View(azimuth=0, elevation=0, up="z")
WALL = np.indices((30, 1, 30)).reshape(3, -1).T / 29  # in the plane y = 0; the eye is on the side of -y


def pixels(panel, view=FRONT):
    return np.asarray(draw_panels([[panel]], view, pixels=100).axes[0].images[0].get_array())


def page_data(text):
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])
    for panel in data["panels"]:
        panel["pos"] = np.frombuffer(base64.b64decode(panel["pos"]), "<f4").reshape(-1, 3)
        panel["color"] = np.frombuffer(base64.b64decode(panel["color"]), np.uint8).reshape(-1, 3)
    return data


def test_x_runs_right_and_z_up_at_survey_coordinates():
    image = pixels(Panel("", WALL + UTM, color=WALL))
    red, blue = (image[..., channel] - image[..., 1] for channel in (0, 2))
    assert red[:, 60:].mean() > 2 * red[:, :40].mean() > 0 and blue[:40].mean() > 2 * blue[60:].mean() > 0


@pytest.mark.parametrize("as_mesh", [False, True])
@pytest.mark.parametrize(("azimuth", "channel"), [(0, 0), (180, 1)])
def test_the_nearer_wall_hides_the_farther(as_mesh, azimuth, channel):
    pos, color = np.r_[WALL, WALL + np.array([0, 0.3, 0])], np.repeat(np.eye(3)[:2], len(WALL), 0)
    faces = np.array([[0, 29, 899], [0, 899, 870]])
    panel = Panel("", pos, faces=np.r_[faces, faces + 900] if as_mesh else None, color=color)
    middle = pixels(panel, View(azimuth, 0, "z"))[10:90, 10:90]
    assert (middle[..., channel] - middle[..., 1 - channel]).mean() > 0.4
    assert (middle[..., channel] >= middle[..., 1 - channel]).all()


def test_a_stray_point_does_not_shrink_the_picture_and_zoom_finds_the_focus():
    assert (pixels(Panel("", np.r_[WALL, [[900, 0, 0]]])) < 1).any(2).mean() > 0.8
    drawn = (pixels(Panel("", WALL), View(0, 0, "z", zoom=3, focus=(0, 0, 0))) < 1).any(2)
    assert drawn[:50, 50:].mean() > 0.1 and not drawn[56:].any() and not drawn[:, :44].any()


def test_the_page_keeps_titles_as_text_and_says_when_it_thins(monkeypatch):
    monkeypatch.setattr(page, "MAX_POINTS", 500)
    title = "</script><b>@DATA@"
    text = panels_html([Panel(title, WALL[:100]), Panel("large", WALL)])
    assert "<b>" not in text and not re.search(r"https?:|src=|href=", text)
    assert [(p["title"], len(p["pos"])) for p in page_data(text)["panels"]] == [
        (title, 100),
        ("large (500 shown)", 500),
    ]


@pytest.mark.parametrize("up", ["x", "y", "z", "-x", "-y", "-z"])
def test_height_runs_up_the_picture_for_every_axis(tmp_path, sphere, up):
    np.save(tmp_path / "in.npy", sphere(2000))
    assert (
        main(
            [
                "view",
                str(tmp_path / "in.npy"),
                "--up",
                up,
                "--elevation=0",
                "--pixels=100",
                "-o",
                str(tmp_path / "a.png"),
            ]
        )
        == 0
    )
    image = imread(tmp_path / "a.png")
    assert image[22:32, 40:60, :3].mean((0, 1)).argmax() == 0 and image[98:108, 40:60, :3].mean((0, 1)).argmax() == 2
    _, rotation, _ = View(0, 0, up).fit([Panel("", sphere(100))])
    assert rotation[1, "xyz".index(up[-1])] == (-1 if "-" in up else 1) and np.linalg.det(rotation) > 0


def test_classes_have_one_colour_in_all_panels_and_a_legend():
    classes = np.where(WALL[:, 2] < 0.5, 2, 6)
    row = [Panel("", WALL, fields={"classification": codes}) for codes in (classes, np.full(900, 6))]
    figure = draw_panels([[*row, Panel("", WALL)]], FRONT, pixels=100, color="class")
    both, roof, unknown = (np.asarray(axes.images[0].get_array()) for axes in figure.axes)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["2 ground", "6 building"]
    assert np.array_equal(both[:45], roof[:45]) and np.abs(both[55:] - roof[55:]).mean() > 0.03
    assert not np.ptp(unknown, axis=2).any()


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("good $_$.npy", np.r_[WALL + UTM, np.full((2, 3), np.nan)])
    np.save("bad.npy", WALL + UTM + [0, 0.25, 0])
    trimesh.Trimesh(WALL[[0, 29, 899, 870]] + UTM, [[0, 1, 2], [0, 2, 3]]).export("wall.off")
    return ["view", "good $_$.npy", "bad.npy"]


@pytest.mark.parametrize("reference", [["--mesh", "wall.off"], ["--gt", "good $_$.npy"]])
def test_the_command_colours_by_error(scene, tmp_path, reference):
    assert main([*scene, *reference, "--error", "--pixels", "150", "-o", "out.png"]) == 0
    image = imread("out.png")
    assert image.shape[1] == 450
    good, bad = (image[70:120, left : left + 50, :3].mean((0, 1)) for left in (50, 200))
    assert good.argmax() == 2 and bad.argmax() == 0

    assert main([*scene, *reference, "--error", "-o", "out.html"]) == 0
    data = page_data((tmp_path / "out.html").read_text())
    good, bad, _ = data["panels"]
    assert data["scale"]["limits"] == pytest.approx([0, 0.25])
    assert good["color"][0].argmax() == 2 and bad["color"][0].argmax() == 0
    steps = np.linalg.norm(np.diff(good["pos"][:30], axis=0), axis=1)
    assert steps == pytest.approx(steps[0], rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "a.gif"], "must end in"),
        (["-o", "a.png", "--error"], "needs a reference"),
        (["-o", "a.png", "--color", "class"], "choose from height"),
        (["-o", "a.html", "--color", "rgb"], "no colours"),
        (["-o", "a.png", "--zoom", "0"], "positive zoom"),
        (["-o", "a.png", "--focus", "nan", "0", "0"], "finite"),
        (["-o", "a.png", "--pixels", "99999"], "pixels wide"),
    ],
)
def test_refusals_leave_no_file(scene, tmp_path, capsys, options, message):
    assert main([*scene, *options]) == 1 and message in capsys.readouterr().err
    assert len(list(tmp_path.iterdir())) == 3
