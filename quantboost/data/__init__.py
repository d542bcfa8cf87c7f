"""Reading files, the panel calendar, data checks and sample markets."""
