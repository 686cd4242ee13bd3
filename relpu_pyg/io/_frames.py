"""Whether an organised cloud is a depth camera's frame."""

import numpy as np

from relpu_pyg.io.cloud import Header

#: In a frame, the rays of a column part by less than this share of the field of view, lens distortion included.
_WANDER = 0.02
#: The depth, across and down axes of the optical frame, and of ROS's camera frame.
_CONVENTIONS = ((2, 0, 1), (0, 1, 2))


def organised(pos: np.ndarray, rows: int) -> Header:
    """What it says of the sensor that `pos [N, 3]` came in so many `rows`: a camera's place, or perhaps its rings."""
    if not 1 < rows < len(pos) or len(pos) % rows:
        return Header()
    camera = camera_position(pos.reshape(rows, -1, 3))
    return Header(sensors=camera, rows=rows if camera is None else None)


def camera_position(pos: np.ndarray) -> np.ndarray | None:
    """The origin as `Header.sensors`, if `pos [H, W, 3]` is seen from there in perspective, as a height grid is not."""
    pos = pos.astype(np.float64)
    for depth, across, down in _CONVENTIONS:
        seen = np.isfinite(pos).all(2) & (pos[..., depth] != 0)
        if not seen.any():
            continue
        lateral = np.ma.array(pos[..., [across, down]], mask=np.stack([~seen] * 2, 2))
        slopes = lateral / pos[..., depth, None]
        if _wander(slopes) < min(_WANDER, _wander(lateral)):
            return np.zeros((1, 3))
    return None


def _wander(values: np.ma.MaskedArray) -> float:
    """The spread of `values[..., 0]` in a column, or of `values[..., 1]` in a row, as a share of its whole spread."""
    shares = [np.ma.median(values[..., axis].std(axis)) / (values[..., axis].std() or np.nan) for axis in (0, 1)]
    return float(np.max(shares))
