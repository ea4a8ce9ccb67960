"""The SVG charts of a simulation and of the dashboard, and the canvas that both are drawn on."""
