"""Portfolios, costs, the simulator and performance. Knows nothing of forecasts."""
