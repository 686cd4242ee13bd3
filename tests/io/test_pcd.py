import struct

import lzf
import numpy as np
import pytest

from relpu_pyg import io


def header(fields, types, counts, data, width=1, height=2):
    lines = ["# .PCD v0.7", "VERSION 0.7", f"FIELDS x y z {fields}", "SIZE 4 4 4 4", f"TYPE F F F {types}"]
    lines += [f"COUNT 1 1 1 {counts}", f"WIDTH {width}", f"HEIGHT {height}", "VIEWPOINT 1 2 3 1 0 0 0"]
    return "\n".join([*lines, f"POINTS {width * height}", f"DATA {data}\n"]).encode()


@pytest.mark.parametrize(
    ("kind", "packed"),
    [
        ("U", 0xFF102030),
        ("F", np.uint32(0xFF102030).view("f4")),
        ("F", 0x102030),
        ("F", np.uint32(0x102030).view("f4")),
    ],
)
def test_organised_text_with_packed_color(tmp_path, kind, packed):
    (tmp_path / "a.pcd").write_bytes(header("rgb", kind, 1, "ascii") + f"1  2\t3 {packed} \r\nnan nan nan 0\n".encode())
    cloud = io.read(tmp_path / "a.pcd")
    np.testing.assert_array_equal(cloud.pos, [[1, 2, 3], [np.nan] * 3])
    assert cloud.fields["color"][0].tolist() == [16, 32, 48]
    io.write(tmp_path / "b.pcd", cloud[:1])
    written = (tmp_path / "b.pcd").read_bytes()
    assert b"VIEWPOINT 1.0 2.0 3.0" in written and written.endswith(struct.pack("<3fI", 1, 2, 3, 0x102030))


def test_compressed_field_of_several_values(tmp_path):
    raw = np.float32([1] * 50 + [2] * 50 + [3] * 50 + [7, 8] * 50).tobytes()
    packed = lzf.compress(raw)
    sizes = struct.pack("<II", len(packed), len(raw))
    (tmp_path / "a.pcd").write_bytes(header("pair", "F", 2, "binary_compressed", 25) + sizes + packed)
    cloud = io.read(tmp_path / "a.pcd")
    assert (cloud.pos == [1, 2, 3]).all() and [set(v) for v in cloud.fields.values()] == [{7}, {8}]


@pytest.mark.parametrize(
    "head",
    [
        "# .PCD v.5\nVERSION .5\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 2\nHEIGHT 1\nPOINTS 2",
        "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 1\nHEIGHT 2",
        "COLUMNS x y z\n\nPOINTS 2",
    ],
)
def test_old_and_short_headers(tmp_path, head):
    (tmp_path / "a.pcd").write_text(f"{head}\nDATA ascii\n1 2 3\n4 5 6\n")
    assert io.read(tmp_path / "a.pcd").pos.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_padding_is_skipped(tmp_path):
    head = b"FIELDS x y z _ rgb _\nSIZE 4 4 4 1 4 1\nTYPE F F F U F U\nCOUNT 1 1 1 4 1 12\nPOINTS 1\nDATA binary\n"
    (tmp_path / "a.pcd").write_bytes(head + struct.pack("<3f4xI12x", 1, 2, 3, 0xFF902030))
    cloud = io.read(tmp_path / "a.pcd")
    assert {name: values.tolist() for name, values in cloud.fields.items()} == {"color": [[144, 32, 48]]}


def test_float32_is_written_only_where_it_resolves_the_spacing(tmp_path):
    plan = np.random.default_rng(0).random((100, 3)) * [1, 1, 0]
    io.write(tmp_path / "a.pcd", io.Cloud(plan * 1000 + 5e6))
    assert np.abs(io.read(tmp_path / "a.pcd").pos - (plan * 1000 + 5e6)).max() <= 0.25
    with pytest.raises(ValueError, match=r"a\.pcd: .* grid of 0\.5; write PLY or LAS"):
        io.write(tmp_path / "a.pcd", io.Cloud(plan * 10 + 5e6))
