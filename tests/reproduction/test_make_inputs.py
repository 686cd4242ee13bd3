import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from make_inputs import main


def test_each_kind_of_input_is_what_its_name_says(tmp_path):
    (tmp_path / "meshes").mkdir()
    trimesh.creation.icosphere(4, 7).apply_translation([5, 0, 0]).export(tmp_path / "meshes" / "ball.stl")
    arguments = [str(tmp_path / "meshes"), str(tmp_path / "test")]
    main(arguments)
    clouds = {path.parent.name: np.loadtxt(path) for path in (tmp_path / "test").glob("*/ball.xyz")}
    assert len(clouds) == 9 and (tmp_path / "test" / "meshes" / "ball.off").exists()
    for name, pos in clouds.items():
        assert len(pos) == int(name.split("_")[1])
        noise = int(name[5]) / 100 if name.startswith("noise") else 0
        assert np.sqrt(np.mean((np.linalg.norm(pos, axis=1) - 1) ** 2)) == pytest.approx(noise, abs=1e-3)
    assert KDTree(clouds["gt_2048"]).query(clouds["poisson_2048"])[0].min() > 0

    gaps = {name: KDTree(pos).query(pos, 2)[0][:, 1] for name, pos in clouds.items()}
    assert gaps["poisson_2048"].std() / gaps["poisson_2048"].mean() < 0.1
    assert gaps["random_2048"].std() / gaps["random_2048"].mean() == pytest.approx(0.52, abs=0.03)

    pos = clouds["lines_2048"]
    steps = pos[KDTree(pos).query(pos, 2)[1][:, 1]] - pos
    levels = np.diff(np.sort(pos @ np.linalg.svd(steps, full_matrices=False).Vh[2]))
    assert np.median(levels[levels > 0.01]) / gaps["lines_2048"].mean() == pytest.approx(9, abs=1.5)
    with pytest.raises(SystemExit, match="not empty"):
        main(arguments)
