"""From files and other libraries' frames to typed polars frames."""
