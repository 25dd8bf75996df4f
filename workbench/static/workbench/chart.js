// The read-out under the pointer. Inside [data-zoom], a drag sends "chart:zoom" with {start, end}.
// A click on anything but a link sends "chart:pick" with {at}. All three are ISO 8601 times.
(() => {
  const SHORTEST_DRAG = 8;
  const cursor = Object.assign(document.createElement("div"), { className: "tg-cursor" });
  const readout = Object.assign(document.createElement("div"), { className: "tg-readout" });
  const signalsOf = new WeakMap();
  let dragFrom = null;

  const iso = (time) => new Date(time).toISOString();

  function timeAt(area, x) {
    const { start, end } = area.closest(".tg-chart").dataset;
    const box = area.getBoundingClientRect();
    return +start + Math.min(1, Math.max(0, (x - box.left) / box.width)) * (end - start);
  }

  // The last value at or before the time; in a gap, only one that is within reach.
  function valueAt(points, time, reach) {
    const before = points.findLast((point) => point[0] <= time);
    const value = before?.[1] ?? points.find((point) => point[1] !== null && Math.abs(point[0] - time) <= reach)?.[1];
    return typeof value === "number" ? +value.toPrecision(10) : value;
  }

  function show(event) {
    const area = event.target.closest?.(".tg-timed");
    if (!area) {
      cursor.remove();
      readout.remove();
      return;
    }
    const chart = area.closest(".tg-chart");
    if (!signalsOf.has(chart)) signalsOf.set(chart, JSON.parse(chart.dataset.readout));
    const time = timeAt(area, event.clientX);
    const span = chart.dataset.end - chart.dataset.start;
    const lines = [iso(time).slice(0, span < 60000 ? 23 : 19).replace("T", " ")];
    for (const [name, points] of signalsOf.get(chart)) {
      const value = valueAt(points, time, span / 100);
      if (value !== undefined) lines.push(`${name}: ${value}`);
    }
    if (event.target.dataset.label) lines.push(event.target.dataset.label);
    readout.textContent = lines.join("\n");
    if (cursor.parentNode !== chart) chart.append(cursor, readout);

    const box = chart.getBoundingClientRect();
    const x = event.clientX - box.left;
    const from = dragFrom?.chart === chart ? dragFrom.x - box.left : x;
    cursor.style.left = `${Math.min(x, from)}px`;
    cursor.style.width = `${Math.abs(x - from)}px`;
    readout.style.left = `${Math.max(0, x > box.width / 2 ? x - readout.offsetWidth - 12 : x + 12)}px`;
    readout.style.top = `${Math.max(0, event.clientY - box.top - readout.offsetHeight - 8)}px`;
  }

  const send = (chart, name, detail) => chart.dispatchEvent(new CustomEvent(name, { bubbles: true, detail }));
  let dragged = false;

  document.addEventListener("pointermove", show);
  document.addEventListener("pointerdown", (event) => {
    const area = event.target.closest?.("[data-zoom] .tg-timed");
    dragFrom = area && { area, chart: area.closest(".tg-chart"), x: event.clientX };
    dragged = false;
    show(event);
  });
  document.addEventListener("pointercancel", () => (dragFrom = null));
  document.addEventListener("pointerup", (event) => {
    dragged = dragFrom && Math.abs(event.clientX - dragFrom.x) >= SHORTEST_DRAG;
    if (dragged) {
      const [start, end] = [dragFrom.x, event.clientX].sort((a, b) => a - b).map((x) => iso(timeAt(dragFrom.area, x)));
      send(dragFrom.chart, "chart:zoom", { start, end });
    }
    dragFrom = null;
  });
  document.addEventListener("dragstart", (event) => event.target.closest?.(".tg-timed") && event.preventDefault());
  document.addEventListener("click", (event) => {
    const area = event.target.closest?.(".tg-timed");
    if (area && dragged) event.preventDefault();
    else if (area && !event.target.href) send(area, "chart:pick", { at: iso(timeAt(area, event.clientX)) });
  });
})();
