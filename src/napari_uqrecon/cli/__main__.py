"""`python -m napari_uqrecon.cli`, for launchers such as torchrun."""

from napari_uqrecon.cli.main import app

if __name__ == "__main__":
    app(prog_name="uqrecon")
