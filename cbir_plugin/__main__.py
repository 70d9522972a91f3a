"""``python -m cbir_plugin`` is the ``cbir`` command."""

from cbir_plugin.cli.main import main

main(prog_name="cbir")
