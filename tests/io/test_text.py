import numpy as np
import pytest

from relpu_pyg import io

POS = [[1.5, -2.25, 3], [4, 5.5, 6]]


def read(tmp_path, text, name="a.txt"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return io.read(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2.25 3\n4 5.5 6",
        "\ufeff1.5\t-2.25\t3\r\n\r\n4\t5.5\t6\r\n",
        "1.5, -2.25, 3,\r4, 5.5, 6,\r,,,\r",
        "X;Y;Z\n1,5;-2,25;3\n4;5,5;6\n",
        "1,5 -2,25 3\n4 5,5 6\n",
        'Survey of 3 May 2024\n\n"Z (m)","Easting [m]","Northing"\n"3","1.5","-2.25"\n6,4,5.5\n',
        "//X Y Z\n2\n1.5 -2.25 3  # first\n# between\n4 5.5 6\n",
        "# 1 2 3\n+1.5e0 -225E-2 3.\n4 5.5 6\n",
        "Höhe über NN\n1.5 -2.25 3\n4 5.5 6\n".encode("cp1252"),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    cloud = read(tmp_path, text)
    assert cloud.pos.tolist() == POS and not cloud.fields


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3\n\n4 5\n", "line 3 has 2 values"),
        ("1 2 3\n4 5 6 7\n", "line 2 has 4 values"),
        ("1 two 3\n4 5 6\n", "line 1: 'two'"),
        ("1,2,3,4\n2,5,6,7\nCP1,8,9,1\n", "line 3: 'CP1' in column 1 .* --columns"),
        ("1 2\n3 4\n", "needs x, y and z"),
        ("x;y;z\n1,234.5;2;3\n", "line 2: '1,234.5'"),
        ("x,y,z\n1,5,2,5,3,5\n", "names 3 columns, but line 2 has 6"),
        ("x,y,intensity\n1,2,3\n", "does not name all of x, y and z"),
        ("3\n1 2 3\n4 5 6\n", "announces 3 points and holds 2"),
        ("1 2 3\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("cell", ["", "nan", "N/A", "#DIV/0!"])
def test_missing_value_keeps_its_row(tmp_path, cell):
    np.testing.assert_array_equal(read(tmp_path, f"x,y,z\n{cell},2,3\n4,5,6\n").pos, [[np.nan, 2, 3], [4, 5, 6]])


def test_text_column_is_named_and_left_out(tmp_path):
    with pytest.warns(UserWarning, match="left out: name"):
        assert read(tmp_path, "name,x,y,z\nP1,1.5,-2.25,3\nP2,4,5.5,6\n").pos.tolist() == POS


def test_pts_with_two_scans(tmp_path):
    cloud = read(tmp_path, "1\n1.5 -2.25 3 -900 1 2 3\n1\n4 5.5 6 12 4 5 6\n", "a.pts")
    assert cloud.pos.tolist() == POS and cloud.fields["intensity"].tolist() == [-900, 12]
    assert cloud.fields["color"].tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("extra", "names"),
    [
        (("", ""), []),
        (("0.5", "0.25"), ["intensity"]),
        (("2", "7"), ["column4"]),
        (("0.6 0.8 0", "0 0 -1"), ["normal"]),
        (("200 190 180 2", "90 80 85 7"), ["color", "column7"]),
        (("900 200 190 180", "70 90 80 85"), ["intensity", "color"]),
        (("2 200 190 180", "7 90 80 85"), ["column4", "color"]),
        (("200 1 2", "90 2 6"), ["column4", "column5", "column6"]),
        (("359.5", "0.25"), ["column4"]),
        (("255 0 0", "0 0 255"), ["color"]),
        (("200 190 180 0.6 0.8 0", "90 80 85 0 0 -1"), ["color", "normal"]),
    ],
)
def test_unnamed_columns_are_recognised_and_written_back_alike(tmp_path, extra, names):
    cloud = read(tmp_path, f"1.5 -2.25 3 {extra[0]}\n4 5.5 6 {extra[1]}\n")
    assert list(cloud.fields) == names
    io.write(tmp_path / "b.xyz", cloud)
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "b.xyz", comments=None), np.loadtxt(tmp_path / "a.txt"))


def test_point_numbers_are_not_x(tmp_path):
    cloud = read(tmp_path, "".join(f"{100 + i},{i * i}.5,2,3\n" for i in range(5)))
    assert cloud.pos[2].tolist() == [4.5, 2, 3] and cloud.fields["id"][2] == 102
