"""`python -m uqrecon_training`, for launchers such as torchrun."""

from uqrecon_training.cli import app

if __name__ == "__main__":
    app(prog_name="uqrecon-train")
