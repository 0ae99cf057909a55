"""The `uqrecon-train` command: data, losses, stages and recipes."""
