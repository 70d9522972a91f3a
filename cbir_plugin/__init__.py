"""Search by appearance for an existing OpenSearch index. docs/library.md describes the public names.

``__init__.pyi`` lists them. Each is imported when it is first used, so that commands start quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
