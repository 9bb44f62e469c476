// uPlot charts that follow the width of their container.

import uPlot from "../vendor/uPlot.esm.js";

export const COLORS = { data: "#1a64a3", model: "#d55e00", muted: "#52606d", grid: "#e8ecf0", region: "#17693f22" };

/** Return the options of an axis. `formatTick` gets a tick's value and the step between ticks. */
export const makeAxis = (formatTick, options) => ({
  stroke: COLORS.muted,
  font: "11px system-ui, sans-serif",
  labelFont: "12px system-ui, sans-serif",
  grid: { stroke: COLORS.grid, width: 1 },
  ticks: { stroke: COLORS.grid, width: 1, size: 4 },
  gap: 2,
  values: (plot, ticks, axisIndex, space, step) => ticks.map((tick) => formatTick(tick, step)),
  ...options,
});

/** Draw `data` into `container` with the uPlot `options`, until the plot is destroyed. */
export function createPlot(container, options, data) {
  const cursor = { y: false, points: { show: false }, drag: { x: false, y: false }, bind: { dblclick: () => null } };
  const plot = new uPlot({ width: container.clientWidth || 300, legend: { show: false }, cursor, ...options }, data, container);
  const observer = new ResizeObserver(() => {
    if (container.clientWidth && container.clientWidth !== plot.width) plot.setSize({ width: container.clientWidth, height: plot.height });
  });
  observer.observe(container);
  plot.hooks.destroy = [() => observer.disconnect()];
  return plot;
}

export const makeSeries = (stroke, width = 1.2) => ({ stroke, width, points: { show: false }, pxAlign: 0 });
