"""Colour in the depths and packings that files use."""

import numpy as np

from relpu_pyg.io.cloud import Cloud


def settle(color: np.ndarray) -> np.ndarray:
    """Make the dtype tell the range. Files hold 8-bit colour in floats and in 16-bit fields."""
    top = np.nanmax(color, initial=0)
    if color.dtype.kind == "f" and top <= 1.01:
        return color
    dtype = np.uint8 if top < 256 else np.uint16
    return np.rint(np.nan_to_num(color)).clip(0, np.iinfo(dtype).max).astype(dtype)


def convert(color: np.ndarray, dtype: type[np.unsignedinteger]) -> np.ndarray:
    """Rescale colour to the full range of uint8 or uint16."""
    if color.dtype not in (np.uint8, np.uint16):
        color = settle(color)
    if color.dtype == dtype:
        return color
    if color.dtype == np.uint16:
        return (color >> 8).astype(np.uint8)  # exact for both usual widenings, by 256 and by 257
    scale = np.iinfo(dtype).max / (255 if color.dtype == np.uint8 else 1)
    return np.rint(np.nan_to_num(color) * np.float32(scale)).clip(0, np.iinfo(dtype).max).astype(dtype)


def with_depth(cloud: Cloud, dtype: type[np.unsignedinteger]) -> Cloud:
    if "color" not in cloud.fields:
        return cloud
    return Cloud(cloud.pos, cloud.fields | {"color": convert(cloud.fields["color"], dtype)}, cloud.header)


def is_packed(name: str, values: np.ndarray) -> bool:
    """Whether a column holds a whole colour in each number, as PCL and ROS write it."""
    return name.lower() in ("rgb", "rgba") and values.ndim == 1 and values.itemsize >= 4


def unpack(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """The channels of 0xAARRGGBB, which is given as an integer or as the float32 that has those bits."""
    with np.errstate(invalid="ignore", over="ignore"):  # Opaque colours include the bits of signalling NaNs.
        numbers = np.nan_to_num(values)
        integers = np.abs(numbers.astype(np.float64)).max(initial=0) < 2**32 and (numbers == np.rint(numbers)).all()
        bits = numbers.astype(np.int64).astype("<u4") if integers else values.astype("<f4")
    return split_bits(name, bits)


def split_bits(name: str, bits: np.ndarray) -> dict[str, np.ndarray]:
    """`unpack` for little-endian values of four bytes that are known to be the bits themselves."""
    blue, green, red, alpha = np.ascontiguousarray(bits).view(np.uint8).reshape(-1, 4).T
    channels = {"red": red, "green": green, "blue": blue}
    if name.lower() == "rgba" and len(alpha) and np.ptp(alpha):
        channels["alpha"] = alpha
    return channels


def pack(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> np.ndarray:
    """8-bit channels as the float32 of PCL's field `rgb`."""
    return (red.astype(np.uint32) << 16 | green.astype(np.uint32) << 8 | blue).view(np.float32)
