// What every uPlot chart is built from. Reports hold this file's text, so it is no module.
function plotParts({ ink, faint, grid, font }) {
  const axis = (more) => ({
    stroke: faint,
    font: `11px ${font}`,
    labelFont: `11px ${font}`,
    labelSize: 16,
    grid: { stroke: grid, width: 1 },
    ticks: { show: false },
    gap: 4,
    ...more,
  });
  const valueAxis = (more) =>
    axis({
      space: 26,
      size: (u, texts) => Math.max(40, 10 + 6.6 * Math.max(0, ...(texts ?? []).map((text) => text.length))),
      values: (u, splits) => splits.map((value) => String(+value.toPrecision(12))),
      ...more,
    });

  // The limit, or a list of them, is always in view, so that the distance to it shows.
  const withLimit = (limit, margin) => (u, low, high) => {
    const all = [low, high, limit].flat().filter((value) => value != null);
    [low, high] = all.length ? [Math.min(...all), Math.max(...all)] : [0, 1];
    const isFlat = high - low <= Math.max(Math.abs(high) * 1e-12, 1e-15);
    const pad = (isFlat ? (Math.abs(high) > 1e-12 ? Math.abs(high) : 1) : high - low) * margin;
    return [low - pad, high + pad];
  };

  // Gives `paint` the canvas, and functions from values to its pixels.
  const painter = (paint) => (u) => {
    u.ctx.save();
    u.ctx.beginPath();
    u.ctx.rect(u.bbox.left - 4, u.bbox.top, u.bbox.width + 8, u.bbox.height);
    u.ctx.clip();
    u.ctx.beginPath();
    paint(u.ctx, (x) => u.valToPos(x, "x", true), (y) => u.valToPos(y, "y", true), u.bbox, devicePixelRatio);
    u.ctx.restore();
  };

  const limitLine = (limit, dashes = [5, 4]) =>
    painter((ctx, x, y, box, px) => {
      if (limit == null) return;
      Object.assign(ctx, { strokeStyle: ink, lineWidth: px });
      ctx.setLineDash(dashes.map((length) => length * px));
      ctx.moveTo(box.left, y(limit));
      ctx.lineTo(box.left + box.width, y(limit));
      ctx.stroke();
    });

  return { axis, valueAxis, withLimit, painter, limitLine };
}
