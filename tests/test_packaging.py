"""The wheel, the manifest and the rules on imports."""

import graphlib
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_import_rules():
    assert "0 broken" in run(Path(sys.executable).with_name("lint-imports"), "--no-cache", cwd=ROOT)


def test_the_wheel_works_outside_the_checkout_without_qt_or_the_network(scan, tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert {path.name.split("-")[0] for path in (tmp_path / "site").iterdir()} == {"napari_uqrecon", "uqrecon_training"}
    code = """
import sys
from importlib.metadata import distribution
import npe2
manifest = npe2.PluginManifest.from_distribution("napari-uqrecon")
print([widget.display_name for widget in manifest.contributions.widgets])
sys.modules.update(dict.fromkeys(["napari", "qtpy", "PyQt6", "magicgui"]))
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and print(event))
points = distribution("napari-uqrecon").entry_points.select(group="console_scripts")
commands = {point.name: point.load() for point in points}
import napari_uqrecon as uq
from uqrecon_training.recipe import load_recipe
commands["uqrecon"](["predict", str(uq.sample_path()), "-o", "out", "--model", "unet"], standalone_mode=False)
commands["uqrecon"](["predict", sys.argv[1], "-o", "out"], standalone_mode=False)
commands["uqrecon"](["export", "out/file1.h5", "-o", "r.html", "--format", "html"], standalone_mode=False)
print(sorted(commands), load_recipe("smoke").members, uq.__file__)
"""
    printed = run(
        sys.executable, "-c", code, scan, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    )
    assert "['Review', 'Compare']" in printed
    assert f"['uqrecon', 'uqrecon-train'] 2 {tmp_path / 'site'}" in printed
    assert "socket" not in printed
    assert (tmp_path / "r.html").exists()


@pytest.mark.parametrize("first", ["import torch", "pass"])
def test_torch_loads_before_or_after_qt(scan, first):
    code = (
        f"{first}\nfrom qtpy.QtWidgets import QApplication\napp = QApplication([])\nimport napari_uqrecon as uq, sys\n"
    )
    assert "(3, 64, 64)" in run(sys.executable, "-c", code + "print(uq.load_model('unet').predict(sys.argv[1]))", scan)


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("napari_uqrecon", "uqrecon_training", cache_dir=None)  # with lazy and typing imports
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports) > 100
