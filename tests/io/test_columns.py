"""Which column is which: stated, named by a header, plain from the values, or asked for."""

import numpy as np
import pytest

from relpu_pyg import io

RNG = np.random.default_rng(0)
POS = (RNG.random((60, 3)) * [40, 40, 2] + [500000, 5400000, 100]).round(3)
IDS = np.delete(np.arange(1, 62), 30)
COLOR = RNG.integers(0, 256, (60, 3))


def table(tmp_path, *columns, head="", name="a.csv"):
    rows = (",".join(map(str, row)) for row in zip(*(np.asarray(column).tolist() for column in columns), strict=True))
    (tmp_path / name).write_text(head + "\n".join(rows), encoding="utf-8")
    return tmp_path / name


@pytest.mark.parametrize(
    "before",
    [
        [IDS],
        [RNG.permutation(IDS)],
        [IDS // 20],
        [4e8 + np.cumsum(RNG.random(60))],
        [IDS // 8, IDS % 8],
        [np.arange(60), IDS],
        [RNG.random(60)],
    ],
    ids=["gap", "shuffled", "frames", "time", "row and column", "index and id", "a fraction"],
)
def test_numbers_before_the_coordinates_are_asked_about(tmp_path, before):
    path = table(tmp_path, *before, *POS.T, ["GND"] * 60)
    with pytest.raises(io.LayoutError, match="--columns") as error:
        io.read(path)
    assert path.read_text().split("\n")[0] in str(error.value)
    cloud = io.read(path, "_," * len(before) + "x, y, z,_")
    assert np.array_equal(cloud.pos, POS) and not cloud.fields


def test_doubt_does_not_depend_on_the_units_or_the_suffix(tmp_path):
    for columns, name in [
        ([RNG.permutation(IDS), *(POS % 100 * 1000).round().T], "millimetres.csv"),
        ([np.arange(60) / 100, *(POS % 1).T], "ticks.csv"),
        ([IDS, *POS.T], "a.pts"),
    ]:
        with pytest.raises(io.LayoutError, match="the first column could be x"):
            io.read(table(tmp_path, *columns, name=name))


@pytest.mark.parametrize(
    "head",
    [
        "OID,POINT_X,POINT_Y,POINT_Z\n",
        "Point,Easting,Northing,RL\n",
        "id,x_m,y_m,z_m\n",
        ",0,1,2\n",
        "Unnamed: 0,0,1,2\n",
        '"","V1","V2","V3"\n',
        "$ gps file\n$ id x y z\n60\n",
    ],
)
def test_headers_that_place_the_coordinates(tmp_path, head):
    assert np.array_equal(io.read(table(tmp_path, IDS, *POS.T, head=head)).pos, POS)


@pytest.mark.parametrize("head", ["Nr,Rechts,Hoch,Kote\n", "# a,b,c,d\n", "Site 4\n番号,東,北,標高\n"])
def test_a_word_for_each_column_is_a_header_and_never_a_title(tmp_path, head):
    path = table(tmp_path, RNG.random(60), *POS.T, head=head)
    with pytest.raises(io.LayoutError, match="does not name all of x, y and z"):
        io.read(path)
    assert np.array_equal(io.read(path, ["quality", "x", "y", "z"]).pos, POS)


@pytest.mark.parametrize("head", ["0,1,2\n", "a,b,c\n", "Survey of the yard\n"])
def test_three_columns_are_the_coordinates(tmp_path, head):
    assert np.array_equal(io.read(table(tmp_path, *POS.T, head=head)).pos, POS)


def test_names_and_codes_are_left_out(tmp_path):
    with pytest.warns(UserWarning, match="left out: column 1, column 5"):
        cloud = io.read(table(tmp_path, [f"P{i}" for i in IDS], *POS.T, ["", *["GND"] * 59]))
    assert np.array_equal(cloud.pos, POS)


def test_stated_columns_find_rows_that_are_mostly_words(tmp_path):
    (tmp_path / "a.txt").write_text("Trees\nT1 old oak 1.5 2 3\n17 young ash 4 5 6\n")
    assert io.read(tmp_path / "a.txt", "_,_,_,x,y,z").pos.tolist() == [[1.5, 2, 3], [4, 5, 6]]


def test_a_coordinate_with_a_unit_is_not_taken_for_a_name(tmp_path):
    with pytest.raises(io.LayoutError, match="m' is not a plain number"):
        io.read(table(tmp_path, *POS.T[:2], [f"{z}m" for z in POS[:, 2]], RNG.random(60)))


@pytest.mark.parametrize(
    "pos", [POS, POS[POS[:, 0].argsort()], POS.round(), np.column_stack([IDS // 8, IDS % 8, POS[:, 2]])]
)
@pytest.mark.parametrize(("name", "values"), [("intensity", RNG.random((60, 1))), ("color", COLOR)])
def test_sorted_rounded_and_gridded_clouds_need_no_option(tmp_path, pos, name, values):
    cloud = io.read(table(tmp_path, *pos.T, *values.T))
    assert np.array_equal(cloud.pos, pos) and np.array_equal(cloud.fields[name].reshape(60, -1), values)


def test_intensity_return_and_class_are_not_a_colour(tmp_path):
    classes = RNG.choice([2, 6], 60)
    cloud = io.read(table(tmp_path, *POS.T, COLOR[:, 0], RNG.integers(1, 4, 60), classes))
    assert list(cloud.fields) == ["column4", "column5", "column6"] and np.array_equal(cloud.fields["column6"], classes)


def test_intensity_and_two_large_codes_are_not_a_colour(tmp_path):
    cloud = io.read(table(tmp_path, *POS.T, COLOR[:, 0], RNG.choice([2, 64, 70], 60), RNG.choice([101, 102], 60)))
    assert list(cloud.fields) == ["column4", "column5", "column6"]


def test_two_runs_that_could_be_the_colour_are_asked_about(tmp_path):
    with pytest.raises(io.LayoutError, match="could be the colour"):
        io.read(table(tmp_path, *POS.T, *COLOR.T, COLOR[:, 0]))


def test_a_height_grid_is_refused_by_name(tmp_path):
    head = "NCOLS 4\nNROWS 2\nxllcorner 0.0\nyllcorner 0.0\ncellsize 1\nNODATA_value -9999\n"
    (tmp_path / "a.asc").write_text(head + "1.5 2.5 3.5 4.5\n2.5 3.5 4.5 5.5\n")
    with pytest.raises(ValueError, match="ESRI"):
        io.read(tmp_path / "a.asc")


def test_units_in_the_header(tmp_path):
    cloud = io.read(table(tmp_path, *POS.T, head="Easting (ft),Northing [ft],z_m\n"))
    assert io.axis_scale(cloud).tolist() == pytest.approx([1, 1, 1 / 0.3048])


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
def test_columns_of_a_plain_array(tmp_path, suffix):
    save = np.save if suffix == ".npy" else np.savez
    save(tmp_path / f"a{suffix}", np.column_stack([IDS, POS, COLOR]))
    with pytest.raises(io.LayoutError, match="first row is '1 5000"):
        io.read(tmp_path / f"a{suffix}")
    cloud = io.read(tmp_path / f"a{suffix}", "id,x,y,z,b,g,r")
    assert np.array_equal(cloud.pos, POS) and np.array_equal(cloud.fields["color"], COLOR[:, ::-1])


@pytest.mark.parametrize(
    ("columns", "message"),
    [("x,y,z", "names 3 columns, but there are 4"), ("a,b,x,y", "must name x, y and z"), ("x,x,y,z", "repeated")],
)
def test_columns_that_do_not_fit(tmp_path, columns, message):
    with pytest.raises(ValueError, match=message):
        io.read(table(tmp_path, IDS, *POS.T), columns)


def test_columns_override_a_header_unless_several_files_share_them(tmp_path):
    path = table(tmp_path, *POS.T, IDS, head="x,y,z,id\n")
    assert np.array_equal(io.read(path, "y,x,z,_").pos, POS[:, [1, 0, 2]])
    assert np.array_equal(io.read(path, io.shared_layout("id,x,y,z")).pos, POS)
    assert np.array_equal(io.read(table(tmp_path, *POS.T), io.shared_layout("id,x,y,z")).pos, POS)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".csv", ".xyz", ".ply", ".pcd", ".las", ".npz", ".h5"])
def test_names_in_any_script_and_64_bit_integers_survive(tmp_path, suffix):
    fields = {"温度": IDS / 4, "ऊँचाई": IDS, "Höhe": IDS, "id": IDS - 2**62, "hash": np.uint64(2**63) + IDS.astype("u8")}
    cloud = io.read(table(tmp_path, *(POS % 100).T, *fields.values(), head=f"x,y,z,{','.join(fields)}\n"))
    io.write(tmp_path / f"b{suffix}", cloud)
    back = io.read(tmp_path / f"b{suffix}")
    assert {name: back.fields[name].tolist() for name in fields} == {name: v.tolist() for name, v in fields.items()}


def test_a_structured_array_keeps_names_in_any_script(tmp_path):
    io.write(tmp_path / "a.npy", io.Cloud(POS, {"温度": IDS}, io.Header(structured=True)))
    assert np.array_equal(np.load(tmp_path / "a.npy")["温度"], IDS)


def test_a_name_never_becomes_a_formula(tmp_path):
    io.write(tmp_path / "a.csv", io.Cloud(POS, {"=SUM(A1)": IDS, "@a,\nb": IDS}))
    assert (tmp_path / "a.csv").read_text().startswith("x,y,z,SUM_A1,a_b\n")
