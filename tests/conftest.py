import gc
import os
import sys
from pathlib import Path

import pytest
import torch
from fastmri.models import VarNet
from typer.testing import CliRunner

import napari_uqrecon as uq
from napari_uqrecon.cli.main import app
from napari_uqrecon.io import plugins
from scans import make_kspace, write_scan
from uqrecon_training.cli import app as training_app

# Training loads Triton, whose copy of LLVM crashes Mesa's when a window later opens in the same process.
sys.modules["triton"] = None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # Windows would take the keyboard from each other, and a file's tests share fixtures.
        item.add_marker(pytest.mark.xdist_group("viewer" if item.path.parent.name == "viewer" else item.path.stem))
        if "train" in item.fixturenames or item.path.stem in ("test_adoption", "test_regression", "test_training"):
            item.add_marker(pytest.mark.training)
        if "cuda" in item.keywords and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU"))


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """napari collects all garbage whenever a layer goes, which takes a second with every library in the heap."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    for name in ("XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        os.environ[name] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(autouse=True)
def own_state(tmp_path_factory, monkeypatch):
    """Many tests write the same scan, and their results would find each other's marks."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


def _command(application):
    def invoke(*words, status=0):
        result = CliRunner().invoke(application, list(map(str, words)), catch_exceptions=False)
        assert status is None or result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture(scope="session")
def uqrecon():
    return _command(app)


@pytest.fixture(scope="session")
def train():
    return _command(training_app)


@pytest.fixture
def toy_plugin(monkeypatch):
    """An installed package, for this process and any that it starts."""
    monkeypatch.syspath_prepend(folder := Path(__file__).with_name("toy_plugin"))
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    plugins.offered.cache_clear()
    yield
    plugins.offered.cache_clear()


@pytest.fixture
def scan(tmp_path):
    return write_scan(tmp_path / "scans" / "file1.h5")


@pytest.fixture(scope="session")
def unet():
    return uq.load_model("unet", device="cpu", precision="float32")


@pytest.fixture(scope="session")
def adaptive():
    return uq.load_model("adaptive-cs", device="cpu", precision="float32")


@pytest.fixture(params=["unet", "adaptive"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """Six patients, of mixed widths and coil counts. The first has two scans, and one slice is empty."""
    folder = tmp_path_factory.mktemp("cohort")
    for number in range(7):
        kspace = make_kspace((2, (4, 2, 1)[number % 3], 64, (64, 67)[number % 2]), seed=number)
        kspace[0] *= number != 3
        kind = "AXFLAIR" if number < 5 else "AXT2"
        write_scan(folder / f"scan{number}.h5", kspace, (64, 64), patient_id=f"secret{number % 6}", acquisition=kind)
    return folder


@pytest.fixture(scope="session")
def smoke(cohort, train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "smoke"
    train("fit", "smoke", "--data", cohort, "-o", folder, "--device", "cpu")
    return folder


@pytest.fixture(scope="session")
def adopted_varnet(cohort, train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("varnet")
    torch.manual_seed(0)
    network = VarNet(num_cascades=2, sens_chans=3, sens_pools=1, chans=4, pools=2).eval()
    state = {f"varnet.{name}": value for name, value in network.state_dict().items()} | {"loss.w": torch.ones(1)}
    torch.save({"state_dict": state}, folder / "varnet.ckpt")
    settings = ("--recipe", "smoke", "--set", "training.steps=2", "--device", "cpu")
    train("adopt", folder / "varnet.ckpt", "--data", cohort, "-o", folder / "lab", *settings)
    return network, folder / "lab"
