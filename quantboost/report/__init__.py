"""The HTML report, drawn from saved results."""
