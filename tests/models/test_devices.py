"""The code for accelerators, run on a pretend one that keeps CUDA's rules on mixing devices."""

import copy
from collections import Counter

import numpy as np
import pytest
import torch
from scipy.spatial import cKDTree
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch_geometric.data import Batch, Data

from relpu_pyg import Upsampler, create_model, datasets, io, list_models, ops
from relpu_pyg.datasets.sensor import Sensor
from relpu_pyg.models import ReLPU

REMOTE = torch.device("ipu")
READS = {"cpu", "item", "tolist", "__bool__", "__int__", "__index__", "__float__", "bincount", "nonzero", "unique"}


class Remote(torch.Tensor):
    """Its data is on the host, but it says otherwise."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    device, is_cpu = REMOTE, False


def makes_the_host_wait(name, args, kwargs):
    """Whether the call reads a value from the device, or gives a tensor whose size depends on one."""
    if name == "__getitem__":
        return any(isinstance(x, torch.Tensor) and x.dtype == torch.bool for x in tree_leaves(args[1]))
    if name == "repeat_interleave":
        return isinstance(args[-1], torch.Tensor) and "output_size" not in kwargs
    return name in READS or (name == "to" and any(isinstance(x, str) and x == "cpu" for x in args))


class Accelerator(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, leaves = function.__name__, tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        remote = any(isinstance(tensor, Remote) for tensor in tensors)
        if remote and makes_the_host_wait(name, args, kwargs or {}):
            self.waits[name] += 1
        if remote and name in ("numpy", "__array__"):
            raise TypeError("an accelerator's tensor has no NumPy view")
        indexed = name in ("__getitem__", "__setitem__") and isinstance(args[0], Remote)
        checked = tree_leaves(args[2:]) if indexed else [] if name in ("to", "copy_") else tensors
        if remote and any(isinstance(x, torch.Tensor) and not isinstance(x, Remote) and x.dim() for x in checked):
            raise RuntimeError(f"{name} mixes devices")
        named = [leaf for leaf in leaves if isinstance(leaf, torch.device) or (isinstance(leaf, str) and leaf == "cpu")]
        if name == "to":
            named = named or [tensors[-1].device]
        remote = name != "cpu" and (named[0] == REMOTE if named else remote)
        args, kwargs = tree_map(lambda x: "cpu" if x is named[0] else x, (args, kwargs)) if named else (args, kwargs)
        kind, out = Remote if remote else torch.Tensor, function(*args, **kwargs or {})
        if isinstance(out, torch.Size) or (not remote and name not in ("to", "cpu")):
            return out
        return tree_map_only(torch.Tensor, lambda x: x if isinstance(x, Remote) == remote else x.as_subclass(kind), out)


def moved(model):
    model = copy.deepcopy(model)
    for module in model.modules():
        for store in (module._parameters, module._buffers):
            for name, x in store.items():
                store[name] = x if x is None else x.detach().to(REMOTE).requires_grad_(x.requires_grad)
    return model


def gradient(loss, model):
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(model.parameters()))])


def test_the_pretend_device_keeps_the_rules():
    with Accelerator() as device:
        x = torch.ones(3, device=REMOTE)
        with pytest.raises(RuntimeError, match="mixes devices"):
            (2 * x) + torch.ones(3)
        with pytest.raises(TypeError, match="no NumPy view"):
            x.sin().numpy()
        assert x.cpu().numpy().sum() == float(x[x > 0].sum()) == 3
    assert device.waits == {"cpu": 1, "__getitem__": 1, "__float__": 1}


@pytest.mark.parametrize("name", list_models())
def test_the_loss_and_its_gradient_are_the_same_on_an_accelerator(name, sphere):
    torch.manual_seed(0)
    target = torch.from_numpy(sphere(256, even=False)).float() * torch.tensor([1, 2, 3])
    data = Batch.from_data_list([Data(pos=target[::4], target=target, target_normal=target)] * 2, ["target"])
    model = create_model(name, **({} if name == "surfnet" else {"width": 0.25})).eval()
    torch.manual_seed(0)
    expected = model.loss(data)["loss"]
    with Accelerator():
        torch.manual_seed(0)
        remote = moved(model)
        loss = remote.loss(data.apply(lambda x: x.to(REMOTE)))["loss"]
    assert isinstance(loss, Remote)
    assert loss.item() == pytest.approx(expected.item(), rel=1e-3)
    found, wanted = gradient(loss, remote), gradient(expected, model)
    assert (found - wanted).norm() < 0.05 * wanted.norm()


@pytest.mark.parametrize("name", list_models())
def test_the_loss_is_about_the_same_in_mixed_precision(name, sphere):
    target = torch.from_numpy(sphere(256, even=False)).float() * torch.tensor([1, 2, 3])
    data = Batch.from_data_list([Data(pos=target[::4], target=target, target_normal=target)], ["target"])
    torch.manual_seed(0)
    model, losses = create_model(name, **({} if name == "surfnet" else {"width": 0.25})).eval(), []
    for mixed in (False, True):
        torch.manual_seed(0)
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            losses.append(model.loss(data)["loss"])
    assert losses[1].item() == pytest.approx(losses[0].item(), rel=0.03)
    assert gradient(losses[1], model).isfinite().all()


def test_a_sweep_is_the_same_on_an_accelerator(sweep):
    upsampler, pos = Upsampler(device="cpu"), sweep(np.linspace(-15, 15, 16), columns=100)[0]
    expected = upsampler(pos)
    with Accelerator():
        upsampler.networks.sweep = moved(upsampler.networks.sweep)
        found = upsampler(pos)
    assert np.quantile(cKDTree(expected).query(found)[0], 0.9) < 1e-3


@pytest.mark.parametrize("name", ["relpu-surfnet", "mpu"])
def test_upsampling_is_the_same_on_an_accelerator(name, sphere):
    torch.manual_seed(0)
    upsampler = Upsampler(create_model(name) if name == "mpu" else name, "cpu")
    pos = sphere(300, even=False)
    cloud, options = io.Cloud(pos, {"intensity": pos[:, 0]}), {"ratio": 10, "normals": True, "keep_input": True}
    expected = upsampler(cloud, **options).pos
    with Accelerator():
        upsampler.model = moved(upsampler.model)
        found = upsampler(cloud, **options).pos
    assert np.quantile(cKDTree(expected).query(found)[0], 0.9) < 1e-3


@pytest.mark.parametrize(
    ("method", "options"),
    [("__call__", {"confidence": True}), ("__call__", {"spacing": 0.05}), ("clean", {"normals": True})],
)
def test_map_coordinates_survive_an_accelerators_float32(sphere, method, options, monkeypatch):
    upsampler, pos = Upsampler("relpu-surfnet-fast", "cpu"), sphere(500, even=False)
    cloud = io.Cloud(pos + np.array([5e5, 5e6, 100]), {"intensity": pos[:, 0]})
    expected, sent = getattr(upsampler, method)(cloud, **options), []
    describe = ReLPU.describe_tile
    monkeypatch.setattr(ReLPU, "describe_tile", lambda *args: sent.append(args[1].dtype) or describe(*args))
    with Accelerator():
        upsampler.model = moved(upsampler.model)
        found = getattr(upsampler, method)(cloud, **options)
    distance, nearest = cKDTree(expected.pos).query(found.pos)
    assert sent == [torch.float32] and np.quantile(distance, 0.9) < 1e-3
    assert np.median(abs(found.fields["intensity"] - expected.fields["intensity"][nearest])) < 1e-3


def test_a_tile_that_float32_cannot_resolve_stays_in_float64(sphere):
    upsampler, ball = Upsampler("relpu-surfnet-fast", "cpu"), sphere(300, even=False)
    with Accelerator():
        upsampler.model = moved(upsampler.model)
        dense = upsampler(np.concatenate([ball, ball + 1e7]))
    assert np.quantile(abs(np.linalg.norm(dense - 1e7 * (dense > 10), axis=1) - 1), 0.9) < 0.01


def test_a_tile_and_a_loss_seldom_wait_for_the_device(sphere, monkeypatch):
    monkeypatch.setattr("relpu_pyg.ops._boxes.PAIRS", 100_000)  # As in a large tile.
    upsampler = Upsampler("relpu-surfnet", "cpu")
    scans = datasets.SimulatedScans([(datasets.ProceduralShapes(1), 1)], 3, Sensor(points=200))
    batch = Batch.from_data_list(list(iter(scans)), ["target"])
    with Accelerator() as device:
        upsampler.model = moved(upsampler.model)
        upsampler(sphere(600, even=False))
        for_tile, device.waits = device.waits, Counter()
        upsampler.model.loss(batch.apply(lambda x: x.to(REMOTE)))
    assert for_tile.pop("cpu") <= 10  # As through Triton, below. Each try of a search adds one.
    assert for_tile.pop("__getitem__") <= 2 * 6 and for_tile.total() <= 6, for_tile
    assert device.waits.pop("__getitem__") <= 2 * 9 and device.waits.total() <= 17, device.waits


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs Triton's interpreter")
def test_through_triton_a_tile_is_the_same_and_seldom_waits_for_the_device(sphere, monkeypatch):
    interpreted = pytest.importorskip("triton.runtime.interpreter").InterpretedFunction
    run = interpreted.run

    def launch(kernel, *args, **kwargs):
        with torch._C.DisableTorchFunction():
            return run(kernel, *tree_map_only(Remote, lambda x: x.as_subclass(torch.Tensor), args), **kwargs)

    monkeypatch.setattr(interpreted, "run", launch)
    for module in (ops.neighbors, ops.axes, ops.messages):  # Not for the host's own searches.
        monkeypatch.setattr(module, "uses_triton", lambda x: isinstance(x, Remote))
    upsampler, pos = Upsampler("relpu-surfnet-fast", "cpu"), sphere(90, even=False)
    expected = upsampler(pos, 1.5)
    with Accelerator() as device:
        upsampler.model = moved(upsampler.model)
        found = upsampler(pos, 1.5)
    assert np.quantile(cKDTree(expected).query(found)[0], 0.9) < 1e-3
    copies = device.waits.pop("cpu")  # Nine columns of the description, and the new points.
    assert copies <= 10 and device.waits.total() <= 6, device.waits
