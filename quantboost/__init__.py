"""Does this signal really predict, and does it earn after costs?

The public names are listed in __init__.pyi, where type checkers and editors see them. Each is
imported when first used, so that `import quantboost` is instant.
"""

import lazy_loader

from quantboost.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
