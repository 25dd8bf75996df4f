// What the pointer does in a chart. The charts inside one [data-zoom] share a cursor, and can be zoomed and panned.
// They tell the page, with ISO 8601 times:
//   "chart:zoom" {start, end}  a drag marked this stretch
//   "chart:move" {start, end}  it was panned or wheeled to this stretch, and wants the data for it
//   "chart:pick" {at}          a click on anything but a link
//   "chart:cursor" {at}        the cursor is here; null when it has left
(() => {
  const SHORTEST_DRAG = 8;
  const SHORTEST_VIEW = 10;
  const WHEEL_REST = 250;
  const MAX_READOUT_LINES = 16; // past this, only the panel under the pointer is read out
  let [drag, dragged, pointedAt, wheelTimer] = [null, false, null, 0];

  const iso = (time) => new Date(time).toISOString();
  const send = (chart, name, detail) => chart.dispatchEvent(new CustomEvent(name, { bubbles: true, detail }));
  const sendStretch = (chart, name, [start, end]) => send(chart, name, { start: iso(start), end: iso(end) });
  const made = (tag, className, textContent = "") => Object.assign(document.createElement(tag), { className, textContent });
  const together = (chart) => chart.closest("[data-zoom]")?.querySelectorAll("tg-chart") ?? [chart];
  const axisOf = (chart) => chart.querySelector(".tg-time-axis").getBoundingClientRect();
  const lengthOf = ([start, end]) => end - start;

  function timeAt(chart, x) {
    const { left, width } = axisOf(chart);
    return chart.view[0] + Math.min(1, Math.max(0, (x - left) / width)) * lengthOf(chart.view);
  }

  // The nearest point within reach; failing that, the last one before, unless a gap follows it.
  function valueAt({ times, values }, time, reach) {
    const before = times.findLastIndex((at) => at <= time);
    const around = [values[before] === null ? before - 1 : before, before + 1];
    const [nearest] = around.filter((place) => Math.abs(times[place] - time) <= reach).sort((a, b) => Math.abs(times[a] - time) - Math.abs(times[b] - time));
    const value = values[nearest ?? before] ?? null;
    return typeof value === "number" ? +value.toPrecision(10) : value;
  }

  function readout(chart, time, event) {
    const length = lengthOf(chart.view);
    const linesOf = (panel) => {
      const shown = panel.signals.filter(({ name }) => chart.isShown(panel, name));
      const read = shown.map((signal) => [signal, valueAt(signal, time - chart.span[0], length / 200)]).filter(([, value]) => value !== null);
      const lines = read.map(([{ name, colour, isLine }, value]) => made("span", isLine ? `tg-swatch tg-c${colour}` : "", `${name}: ${value}\n`));
      return panel.title && lines.length ? [made("b", "", `${panel.title}\n`), ...lines] : lines;
    };
    const all = chart.panels.flatMap(linesOf);
    const under = chart.panels.find(({ element }) => element.getBoundingClientRect().bottom >= event.clientY) ?? chart.panels.at(-1);
    const boxes = document.elementsFromPoint(event.clientX, event.clientY).filter((box) => box.dataset.label && chart.contains(box));
    const box = made("div", "tg-readout", `${localTime(time, length < 60000)}\n`);
    box.append(...(all.length > MAX_READOUT_LINES ? linesOf(under) : all), ...boxes.slice(0, 5).map(({ dataset }) => made("i", "", `${dataset.label}\n`)));
    return box;
  }

  function point(event) {
    const chart = drag?.chart ?? event.target.closest?.(".tg-timed")?.closest("tg-chart");
    if (!chart && !pointedAt) return;
    document.querySelectorAll(".tg-cursor, .tg-readout").forEach((element) => element.remove());
    pointedAt = chart?.isConnected && !drag?.view ? chart : null;
    const time = pointedAt && timeAt(chart, event.clientX);
    send(document, "chart:cursor", { at: pointedAt && iso(time) });
    if (!pointedAt) return;
    for (const each of together(chart)) {
      const [box, axis] = [each.getBoundingClientRect(), axisOf(each)];
      const place = (at) => axis.left - box.left + ((at - each.view[0]) / lengthOf(each.view)) * axis.width;
      const [x, from] = [place(time), place(drag ? timeAt(chart, drag.x) : time)];
      if (x < 0 || x > box.width + 1) continue;
      const cursor = each.appendChild(made("div", "tg-cursor"));
      Object.assign(cursor.style, { left: `${Math.min(x, from)}px`, width: `${Math.abs(x - from)}px` });
      if (each !== chart && !each.panels.length) continue;
      const read = each.appendChild(readout(each, time, event));
      const top = Math.min(event.clientY - box.top - read.offsetHeight - 8, box.height - read.offsetHeight);
      Object.assign(read.style, { left: `${Math.max(0, x > box.width / 2 ? x - read.offsetWidth - 12 : x + 12)}px`, top: `${Math.max(0, top)}px` });
    }
  }

  const show = (chart, view) => together(chart).forEach((each) => each.show(view));
  const shifted = (chart, view, pixels) => view.map((time) => time + (pixels / axisOf(chart).width) * lengthOf(view));

  document.addEventListener("pointerdown", (event) => {
    const area = event.button === 0 && event.target.closest?.("[data-zoom] :is(.tg-timed, .tg-time-axis)");
    const chart = area && area.closest("tg-chart");
    // With a view, the drag pans from it.
    drag = area ? { chart, x: event.clientX, view: (event.shiftKey || area.matches(".tg-time-axis")) && chart.view } : null;
    dragged = false;
    point(event);
  });
  document.addEventListener("pointermove", (event) => {
    if (drag?.view) show(drag.chart, shifted(drag.chart, drag.view, drag.x - event.clientX));
    point(event);
  });
  document.addEventListener("pointercancel", () => {
    if (drag?.view) show(drag.chart, drag.view);
    drag = null;
  });
  document.addEventListener("pointerup", ({ clientX }) => {
    if (!drag) return;
    const { chart, x, view } = drag;
    [drag, dragged] = [null, Math.abs(clientX - x) >= SHORTEST_DRAG];
    if (view && dragged) sendStretch(chart, "chart:move", chart.view);
    else if (view) show(chart, view);
    else if (dragged) sendStretch(chart, "chart:zoom", [Math.min(x, clientX), Math.max(x, clientX)].map((edge) => timeAt(chart, edge)));
  });

  // A pinch on a touchpad comes as the wheel with Ctrl. The plain wheel is left to scroll the page.
  function wheel(event) {
    const chart = event.target.closest?.("[data-zoom] tg-chart");
    const isZoom = event.ctrlKey || event.metaKey;
    if (!chart || !(isZoom || Math.abs(event.deltaX) > 2 * Math.abs(event.deltaY))) return;
    event.preventDefault();
    const [pivot, factor] = [timeAt(chart, event.clientX), 2 ** Math.max(-0.5, Math.min(0.5, event.deltaY / 100))];
    const view = isZoom ? chart.view.map((time) => pivot + (time - pivot) * factor) : shifted(chart, chart.view, event.deltaX);
    if (lengthOf(view) < SHORTEST_VIEW) return;
    show(chart, view);
    const group = chart.closest("[data-zoom]"); // which stays, should the chart be fetched anew meanwhile
    clearTimeout(wheelTimer);
    wheelTimer = setTimeout(() => sendStretch(group, "chart:move", view), WHEEL_REST);
  }
  if (document.querySelector("[data-zoom]")) document.addEventListener("wheel", wheel, { passive: false });

  document.addEventListener("dragstart", (event) => event.target.closest?.(".tg-timed") && event.preventDefault());
  document.addEventListener("click", (event) => {
    const chart = event.target.closest?.("tg-chart");
    if (chart && dragged) event.preventDefault();
    else if (chart && event.target.matches("[data-line]")) chart.toggle(event.target);
    else if (event.target.closest?.(".tg-timed") && !event.target.href) send(chart, "chart:pick", { at: iso(timeAt(chart, event.clientX)) });
    dragged = false;
  });
})();
