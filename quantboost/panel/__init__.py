"""The calendar, prices and actions, universes, data checks and sample markets."""
