import struct

import laspy
import lazrs
import numpy as np
import pyproj
import pytest

from relpu_pyg import io

WKT = pyproj.CRS("EPSG:32610").to_wkt("WKT1_GDAL")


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


@pytest.mark.parametrize("version", ["WKT1_GDAL", "WKT2_2015", "WKT2_2019"])
@pytest.mark.parametrize("code", ["EPSG:4326", "EPSG:4269+5703"])
def test_crs(tmp_path, code, version):
    survey(tmp_path / "a.las", wkt=pyproj.CRS(code).to_wkt(version))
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


def plain_las(point_format=6, version="1.4", dimensions=()):
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.add_extra_dims(list(dimensions))
    las = laspy.LasData(header)
    las.xyz = np.random.default_rng(0).random((40, 3)) * 10
    return las


def copy_of(path):
    io.write(path.with_name("copy.las"), io.read(path))
    return laspy.read(path.with_name("copy.las"))


@pytest.mark.parametrize(
    ("keys", "degrees", "units"),
    [
        ({1024: 1, 3072: 2227, 4096: 5703}, False, (1200 / 3937, 1200 / 3937, 1)),
        ({1024: 1, 3072: 32610, 4096: 5703, 4099: 9002}, False, (1, 1, 0.3048)),
        ({1024: 1, 2048: 4269, 3072: 32767, 3076: 9002, 4099: 9001}, False, (0.3048, 0.3048, 1)),
        ({1024: 1, 3072: 2227}, False, None),
        ({2048: 4326}, True, None),
    ],
)
def test_geotiff_keys_give_the_units(tmp_path, keys, degrees, units):
    las = plain_las(1, "1.2")
    words = [1, 1, 0, len(keys), *(word for key, value in keys.items() for word in (key, 0, 1, value))]
    las.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", struct.pack(f"<{len(words)}H", *words)))
    las.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr("''"))
    las.write(tmp_path / "a.las")
    header = io.read(tmp_path / "a.las").header
    assert header.degrees is degrees and header.units == (units and pytest.approx(units))


def test_version_1_0_becomes_one_that_can_be_written(tmp_path):
    las = plain_las(1, "1.1")
    las.write(tmp_path / "a.las")
    data = bytearray((tmp_path / "a.las").read_bytes())
    data[25] = 0  # the minor version
    (tmp_path / "a.las").write_bytes(data)
    assert np.array_equal(copy_of(tmp_path / "a.las").xyz, las.xyz)


@pytest.mark.parametrize("described", [0, 1, 3])
def test_extra_bytes_in_several_records_or_in_none(tmp_path, described):
    names = ["deviation", "height", "group"]
    las = plain_las(dimensions=map(laspy.ExtraBytesParams, names, ["u2", "f8", "u4"]))
    las.deviation, las.height, las.group = np.arange(40), np.arange(40) / 7, np.arange(40) + 70_000
    entries = las.vlrs.extract("ExtraBytesVlr")[0].extra_bytes_structs
    las.vlrs.extend(laspy.VLR("LASF_Spec", 4, "", bytes(entry)) for entry in entries[:described])
    las.write(tmp_path / "a.las")
    copy = copy_of(tmp_path / "a.las")
    assert copy.points.array.tobytes() == las.points.array.tobytes()
    assert all(np.array_equal(copy[name], las[name]) for name in names[:described])


def test_no_data_stays_declared_and_no_false_range_is(tmp_path):
    height = laspy.ExtraBytesParams("height", "i2", scales=[0.01], offsets=[5], no_data=[-32000])
    las = plain_las(dimensions=[height])
    las.points.array["height"] = [-32000, *range(39)]
    las.write(tmp_path / "a.las")
    assert io.read(tmp_path / "a.las").header.no_data["height"].tolist() == [-315]
    copy = copy_of(tmp_path / "a.las")
    entry = copy.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[0]
    assert (entry.no_data.tolist(), entry.min, entry.max) == ([-32000], None, None)
    assert copy.points.array["height"].tolist() == [-32000, *range(39)]


def test_waveforms_that_are_not_copied_are_not_announced(tmp_path):
    las = plain_las(4, "1.3")
    las.header.global_encoding.waveform_data_packets_internal = True
    las.header.start_of_waveform_data_packet_record = 235 + 57 * 40
    las.wavepacket_index = las.wavepacket_size = np.ones(40, np.uint8)
    las.write(tmp_path / "a.las")
    with pytest.warns(UserWarning, match="cannot hold the waveforms"):
        copy = copy_of(tmp_path / "a.las")
    assert copy.header.global_encoding.value == copy.header.start_of_waveform_data_packet_record == 0
    assert not copy.wavepacket_index.any()
