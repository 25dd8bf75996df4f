from workbench.charts.chart import Chart, Lane, Marker, Panel, Shade, Threshold
from workbench.charts.signal import Signal

__all__ = ["Chart", "Lane", "Marker", "Panel", "Shade", "Signal", "Threshold"]
