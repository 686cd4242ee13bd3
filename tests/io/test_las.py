import laspy
import lazrs
import numpy as np
import pytest

from relpu_pyg import io

WKT = 'PROJCS["WGS 84 / UTM zone 10N",GEOGCS["WGS 84"]]'


def survey(path, point_format=3, wkt=WKT, n=500):
    rng = np.random.default_rng(0)
    header = laspy.LasHeader(point_format=point_format, version="1.4" if point_format > 3 else "1.2")
    header.scales, header.offsets = np.full(3, 0.01), np.zeros(3)
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(wkt))
    header.add_extra_dim(laspy.ExtraBytesParams("Echo width", "u2", scales=[0.1], offsets=[0]))
    header.add_extra_dim(laspy.ExtraBytesParams("triple", "3f4"))
    header.add_extra_dim(laspy.ExtraBytesParams("Intensity", "f4"))
    las = laspy.LasData(header)
    las.xyz = rng.random((n, 3)) * 10 + ([636000, 4849000, 100] if wkt == WKT else [-123, 44, 100])
    las.classification, las.intensity, las.red = rng.integers(0, 32, (3, n))
    las["Echo width"], las["triple"], las["Intensity"] = rng.random(n) * 9, rng.random((n, 3)), rng.random(n)
    las.write(path)
    return laspy.read(path)


@pytest.mark.parametrize("point_format", [2, 3, 8, 10])
def test_copy_is_exact(tmp_path, point_format):
    source = survey(tmp_path / "a.las", point_format)
    io.write(tmp_path / "b.laz", io.read(tmp_path / "a.las"))
    copy = laspy.read(tmp_path / "b.laz")
    assert copy.points.array.tobytes() == source.points.array.tobytes()
    assert copy.point_format == source.point_format and copy.vlrs.get("WktCoordinateSystemVlr")[0].string == WKT


def test_new_points_get_a_finer_grid_and_measured_ones_stay(tmp_path):
    source = survey(tmp_path / "a.laz")
    cloud = io.read(tmp_path / "a.laz")
    new = io.Cloud(cloud.pos + 0.00123, cloud.fields | {"synthetic": np.ones(500, bool)}, cloud.header)
    bounds = [cloud.pos.min(0), cloud.pos.max(0)]
    io.write_chunks(tmp_path / "b.laz", [cloud, new], count=1000, bounds=bounds, spacing=0.002)
    out = laspy.read(tmp_path / "b.laz")
    np.testing.assert_allclose(out.xyz, np.vstack([source.xyz, new.pos]), rtol=0, atol=1e-8)
    assert np.array(out.synthetic).tolist() == [0] * 500 + [1] * 500
    assert cloud.header.las.scales.tolist() == [0.01] * 3


def test_color_depth_is_decided_for_the_whole_file(tmp_path):
    las = survey(tmp_path / "a.laz")
    assert [chunk.fields["color"].dtype for chunk in io.read_chunks(tmp_path / "a.laz", 200)] == [np.uint8] * 3
    las.red[-1] = 40000
    las.write(tmp_path / "a.laz")
    assert [chunk.fields["color"].dtype for chunk in io.read_chunks(tmp_path / "a.laz", 200)] == [np.uint16] * 3


def test_values_that_standard_fields_cannot_hold_are_kept_beside_them(tmp_path):
    io.write(tmp_path / "a.las", io.Cloud(np.eye(3), {"intensity": [0, 0.2, 1], "classification": [1, 300, -1]}))
    las = laspy.read(tmp_path / "a.las")
    assert las.intensity.tolist() == [0, 13107, 65535] and las.raw_intensity.tolist() == [0, 0.2, 1]
    assert las.raw_classification.tolist() == [1, 300, -1]


def test_copc_index_is_not_copied_but_other_records_are(tmp_path):
    las = survey(tmp_path / "a.laz", 7)
    las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("copc", 1000, "", bytes(32)), laspy.VLR("mine", 1, "", b"kept")])
    las.vlrs.insert(0, laspy.VLR("copc", 1, "", bytes(160)))
    las.write(tmp_path / "a.copc.laz")
    io.write(tmp_path / "b.laz", io.read(tmp_path / "a.copc.laz"))
    out = laspy.read(tmp_path / "b.laz")
    assert [r.record_data for r in out.evlrs] == [b"kept"] and "copc" not in [r.user_id for r in out.vlrs]


def test_crs(tmp_path):
    survey(tmp_path / "a.las", wkt='COMPD_CS["x",GEOGCS["WGS 84"],VERT_CS["y"]]')
    with pytest.raises(ValueError, match="are longitude and latitude"):
        io.check_units(io.read(tmp_path / "a.las"))
    survey(tmp_path / "a.las")
    with pytest.warns(UserWarning, match="coordinate reference system"):
        io.write(tmp_path / "b.ply", io.read(tmp_path / "a.las"))


def test_extent_beyond_32_bits_is_refused(tmp_path):
    with pytest.raises(ValueError, match="cannot resolve"):
        io.write_chunks(tmp_path / "a.las", [io.Cloud(np.eye(3))], count=3, bounds=[[0] * 3, [1e9] * 3], spacing=1e-3)


def test_damaged_chunk_table_raises_instead_of_aborting(tmp_path):
    start = survey(tmp_path / "a.laz").header.offset_to_point_data
    data = bytearray((tmp_path / "a.laz").read_bytes())
    data[int.from_bytes(data[start : start + 8], "little") + 7] = 255
    (tmp_path / "a.laz").write_bytes(data)
    with pytest.raises(ValueError, match="table of compressed chunks"):
        io.read(tmp_path / "a.laz")


def test_chunks_of_varying_size_as_in_copc(tmp_path):
    source = survey(tmp_path / "a.laz", 7)
    extra = source.point_format.num_extra_bytes
    fixed, varying = (lazrs.LazVlr.new_for_compression(7, extra, flag) for flag in (False, True))
    head = (tmp_path / "a.laz").read_bytes()[: source.header.offset_to_point_data]
    assert fixed.record_data() in head
    with (tmp_path / "b.laz").open("wb") as file:
        file.write(head.replace(fixed.record_data(), varying.record_data()))
        compressor = lazrs.LasZipCompressor(file, varying)
        compressor.compress_chunks([part.tobytes() for part in np.split(source.points.array, [7, 300])])
        compressor.done()
    assert (io.Cloud.concatenate(io.read_chunks(tmp_path / "b.laz", 200)).pos == source.xyz).all()
