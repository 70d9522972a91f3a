"""Running a neural network, in a process of its own. Only ``network.py`` needs the ``neural`` extra."""
