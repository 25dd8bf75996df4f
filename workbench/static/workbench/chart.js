// Draws each <tg-chart> with uPlot: a plot for each panel, and one time axis below. Times are epoch milliseconds.
const pageZone = document.querySelector("[data-zone]")?.dataset.zone ?? "UTC";
const zoneClock = new Intl.DateTimeFormat("sv-SE", { timeZone: pageZone, dateStyle: "short", timeStyle: "medium" });

// Such as "2026-01-05 10:00:00", in the zone that the page names.
function localTime(time, withMilliseconds = false) {
  return zoneClock.format(time) + (withMilliseconds ? new Date(time).toISOString().slice(19, 23) : "");
}

(() => {
  const [SECOND, MINUTE, DAY] = [1000, 60000, 86400000];
  const OVERHANG = 8; // of a canvas, above and below its plot, for the labels there
  const MAX_TICKS = 6;
  const MAX_DOTTED = 40;
  const DASHES = [[], [6, 4], [2, 3], [8, 3, 2, 3]];
  const NULL_EXPAND = 2; // uPlot's: a gap reaches over the times that only other lines have
  const STILL = { legend: { show: false }, cursor: { show: false } }; // chart_pointer.js has one cursor for all plots and lanes
  const ROUND_STEPS = Array.from({ length: 60 }, (_, power) => [1, 2, 5].map((digit) => +`${digit}e${power - 30}`)).flat();
  const dayName = new Intl.DateTimeFormat("en-US", { timeZone: pageZone, month: "short", day: "numeric" });
  const hidden = new Set(); // lines, which stay so when their chart is fetched again

  function timeLabel(time, step) {
    const [day, clock] = localTime(time, true).split(" ");
    if (step >= 28 * DAY) return day.slice(0, 7);
    if (step >= DAY || (step >= MINUTE && clock.startsWith("00:00"))) return dayName.format(time);
    return step >= MINUTE ? clock.slice(0, 5) : step >= SECOND ? clock.slice(0, 8) : clock.slice(3);
  }

  function valueLabel(value, step) {
    const prefixes = [[1e15, null], [1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"]];
    const largest = prefixes.find(([unit]) => Math.abs(value) >= unit);
    const [unit, prefix] = largest && step >= Math.max(1e3, largest[0] / 100) ? largest : [1, ""];
    return prefix === null ? (+value.toPrecision(15)).toExponential() : +(value / unit).toPrecision(15) + prefix;
  }

  // In characters. All of a chart's plots leave the same room, so that their times line up.
  function longestLabel([low, high]) {
    const step = 10 ** Math.floor(Math.log10((high - low) / MAX_TICKS));
    const counts = [Math.ceil(low / step), Math.floor(high / step)].flatMap((count) => [count - 1, count, count + 1]);
    return Math.max(...counts.map((count) => valueLabel(count * step, step).length));
  }

  // uPlot needs rising times, and two readings may share one.
  function columnsOf({ times, values }, start) {
    let last = -Infinity;
    return [times.map((time) => (last = Math.max(start + time, last + 0.001))), values.map((value) => (typeof value === "number" ? value : null))];
  }

  // Where there are too many points to mark, a run of them that is too brief to make a line would not show at all.
  function dotted(u, series) {
    const runs = [[]];
    u.data[series].forEach((value, place) => (value === null ? runs.push([]) : value !== undefined && runs.at(-1).push(place)));
    const x = (place) => u.valToPos(u.data[0][place], "x");
    return (runs.flat().length <= MAX_DOTTED ? runs : runs.filter((run) => x(run.at(-1)) - x(run[0]) < 2)).flat();
  }

  class Chart extends HTMLElement {
    #plots = new Map(); // by the element that each fills
    #resized = new ResizeObserver(() => this.#plots.forEach((plot, box) => plot.setSize({ width: box.clientWidth, height: box.clientHeight })));

    connectedCallback() {
      this.view = this.span = [+this.dataset.start, +this.dataset.end];
      this.panels = [...this.querySelectorAll("[data-panel]")].map((element) => ({ element, title: element.dataset.title, ...JSON.parse(element.dataset.panel) }));
      this.draw();
    }

    disconnectedCallback() {
      this.#resized.disconnect();
      this.#plots.forEach((plot) => plot.destroy());
      this.#plots.clear();
    }

    isShown = (panel, name) => !hidden.has(`${panel.title}\n${name}`);

    toggle(button) {
      const key = `${button.closest("[data-panel]").dataset.title}\n${button.dataset.line}`;
      if (!hidden.delete(key)) hidden.add(key);
      this.draw();
    }

    // Shows another stretch of what it has, until finer data comes.
    show([min, max]) {
      const [start, end] = this.span;
      this.view = [min, max];
      this.style.setProperty("--shift", `${(100 * (start - min)) / (max - min)}%`);
      this.style.setProperty("--stretch", `${(100 * (end - start)) / (max - min)}%`);
      this.#plots.forEach((plot) => plot.setScale("x", { min, max }));
    }

    draw() {
      this.disconnectedCallback();
      const style = getComputedStyle(this);
      const [ink, faint, grid] = ["strong", "soft", "grid"].map((name) => style.getPropertyValue(`--tg-${name}`));
      const parts = plotParts({ ink, faint, grid, font: style.fontFamily });
      const drawn = this.panels.filter(({ element }) => element.querySelector(".tg-canvas")).map((panel) => this.#lines(panel, parts));
      const gutter = Math.ceil(Math.max(0, ...drawn.map(({ range }) => 10 + 7 * longestLabel(range))));
      this.style.setProperty("--gutter", `${gutter}px`);

      for (const { panel, lines, range, series } of drawn) {
        const values = (u, splits, axis, space, step) => splits.map((value) => valueLabel(value, step));
        const space = (u, axis, min, max, height) => Math.max(22, height / MAX_TICKS);
        const options = {
          padding: [OVERHANG, 0, OVERHANG, 0],
          axes: [parts.axis({ size: 0, space: 80, values: () => [] }), parts.axis({ size: gutter, incrs: ROUND_STEPS, space, values })],
          series: [{}, ...series],
          hooks: { draw: panel.limits.map((limit, place) => parts.limitLine(limit, place % 2 ? [2, 2] : undefined)) },
        };
        const tables = lines.map((line) => columnsOf(line, this.span[0]));
        this.#mount(panel.element.querySelector(".tg-canvas"), options, range, uPlot.join(tables, tables.map(() => [0, NULL_EXPAND])));
      }

      const isInside = (u, time) => Math.abs(u.valToPos(time, "x") - u.width / 2) < u.width / 2 - 26;
      const filter = (u, splits) => splits.map((time) => (isInside(u, time) ? time : null));
      const values = (u, splits, axis, space, step) => splits.map((time) => (time === null ? null : timeLabel(time, step)));
      const axes = [parts.axis({ size: 19, space: 80, grid: { show: false }, filter, values }), { show: false }];
      this.#mount(this.querySelector(".tg-time-axis"), { padding: [0, 0, 0, 0], axes, series: [{}, {}] }, [0, 1], [this.span, [null, null]]);
    }

    #lines(panel, { withLimit }) {
      const lines = panel.signals.filter((signal) => signal.isLine);
      const series = [...panel.element.querySelectorAll("[data-line]")].map((key, place) => {
        const [stroke, show] = [getComputedStyle(key).getPropertyValue("--tone"), this.isShown(panel, key.dataset.line)];
        const dash = DASHES[lines[place].dash].map((length) => length * devicePixelRatio);
        key.setAttribute("aria-pressed", show);
        return { stroke, show, dash, width: 1.5, points: { show: false, size: 5, fill: stroke, filter: dotted } };
      });
      const numbers = lines.flatMap((line, place) => (series[place].show ? line.values : [])).filter((value) => typeof value === "number");
      const extreme = (pick) => (numbers.length ? numbers.reduce((a, b) => pick(a, b)) : null);
      const fitted = withLimit([...panel.limits, panel.low, panel.high], 0.06)(null, extreme(Math.min), extreme(Math.max));
      return { panel, lines, series, range: [panel.low ?? fitted[0], panel.high ?? fitted[1]] };
    }

    #mount(box, options, range, data) {
      const shared = {
        ...STILL,
        width: box.clientWidth,
        height: box.clientHeight,
        ms: 1,
        tzDate: (time) => uPlot.tzDate(new Date(time), pageZone),
        scales: { x: { range: () => this.view }, y: { range: () => range } },
      };
      this.#plots.set(box, new uPlot({ ...shared, ...options }, data, box));
      this.#resized.observe(box);
    }
  }

  // Small bars with no axes. The least that is not nothing still shows.
  class Bars extends HTMLElement {
    #plot = null;
    #resized = new ResizeObserver(() => this.draw());

    connectedCallback() {
      this.#resized.observe(this);
    }

    disconnectedCallback() {
      this.#resized.disconnect();
      this.#plot?.destroy();
    }

    draw() {
      const values = JSON.parse(this.dataset.values);
      const highest = Math.max(...values) || 1;
      const options = {
        ...STILL,
        width: this.clientWidth,
        height: this.clientHeight,
        padding: [0, 0, 0, 0],
        axes: [{ show: false }, { show: false }],
        scales: { x: { time: false, range: [-0.5, values.length - 0.5] }, y: { range: [0, 1] } },
        series: [{}, { fill: getComputedStyle(this).color, width: 0, points: { show: false }, paths: uPlot.paths.bars({ size: [0.75] }) }],
      };
      this.#plot?.destroy();
      this.#plot = new uPlot(options, [[...values.keys()], values.map((value) => (value ? Math.max(value / highest, 0.05) : null))], this);
    }
  }

  customElements.define("tg-chart", Chart);
  customElements.define("tg-bars", Bars);
  const redraw = () => document.querySelectorAll("tg-chart, tg-bars").forEach((chart) => chart.draw());
  new MutationObserver(redraw).observe(document.documentElement, { attributeFilter: ["class"] }); // light or dark
  document.fonts.addEventListener("loadingdone", redraw);
})();
