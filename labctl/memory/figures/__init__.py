"""Figures of a recall. They import no result type, since the results' `plot()` methods import them."""

BLUE, ORANGE, GREY, GREEN = "#1f66b3", "#d9730d", "#8a8f98", "#2e8b57"
