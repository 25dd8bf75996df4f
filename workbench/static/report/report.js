// Draws each element with `data-plot` from the page's data. Text from logs goes only to a canvas or `textContent`.
(() => {
  const plots = JSON.parse(document.getElementById("plots").textContent);
  const [INK, FAINT, GRID, LINE, RED, AMBER] = ["#16222b", "#5b6b78", "#e9eef2", "#007595", "#bd2426", "#b57500"];
  const TONES = { pass: "#17753f", fail: RED, error: RED, critical: RED, no_data: AMBER, warning: AMBER };
  const FONT = "system-ui, sans-serif";
  const DRAWN_AT_ONCE = 120; // the others wait until they are near the screen
  const PAPER_WIDTH = 760;
  const LANE = 24;
  const STEPS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30]
    .concat([1, 2, 5, 10, 15, 30].map((minutes) => minutes * 60))
    .concat([1, 2, 3, 6, 12].map((hours) => hours * 3600))
    .concat([1, 2, 5, 10, 20, 50, 100, 200, 500, 2000, 10000].map((days) => days * 86400));

  const number = (value) => String(+value.toPrecision(7));
  const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

  // As the tables give it: in seconds, unless it or the longest beside it is long.
  function length(seconds, longest = seconds) {
    if (longest < 1000) return `${+seconds.toFixed(3)}s`;
    let rest = Math.abs(+seconds.toFixed(3));
    let text = seconds < 0 ? "-" : "";
    for (const [unit, size] of [["d", 86400], ["h", 3600], ["m", 60]]) {
      if (rest >= size) text += Math.floor(rest / size) + unit;
      rest %= size;
    }
    return rest || !text ? `${text}${+rest.toFixed(3)}s` : text;
  }

  const { axis, valueAxis, withLimit, painter, limitLine } = plotParts({ ink: INK, faint: FAINT, grid: GRID, font: FONT });
  const timeAxis = () => axis({ size: 22, space: 64, incrs: STEPS, values: (u, splits) => splits.map((one) => length(one, splits.at(-1))) });

  function dot(ctx, x, y, radius, fill, stroke = "#fff") {
    Object.assign(ctx, { fillStyle: fill, strokeStyle: stroke, lineWidth: 1.5 * devicePixelRatio });
    ctx.beginPath();
    ctx.arc(x, y, radius * devicePixelRatio, 0, 2 * Math.PI);
    ctx.fill();
    ctx.stroke();
  }

  // Each gives uPlot's options, with its `data`, and what to `read` out under the pointer.
  const KINDS = {
    timeline({ length: end, lanes }, width) {
      const most = width < 500 ? 14 : 30;
      const names = lanes.map((lane) => shortened(lane.name, most));
      const lanesAxis = (texts, more) =>
        valueAxis({ splits: () => lanes.map((_, place) => place), values: () => texts, ...more });
      const bars = painter((ctx, x, y, box, px) => {
        lanes.forEach((lane, place) => {
          ctx.fillStyle = lane.tone == "no_data" ? "#fdf3dc" : "#f2f5f7";
          ctx.fillRect(box.left, y(place) - 8 * px, box.width, 16 * px);
          ctx.fillStyle = TONES[lane.tone] ?? LINE;
          for (const [from, to] of lane.spans) {
            ctx.fillRect(x(from), y(place) - 8 * px, Math.max(x(to) - x(from), 2 * px), 16 * px);
          }
        });
      });
      const counts = lanes.map((lane) => (lane.tone == "no_data" ? "no data" : lane.events.toLocaleString("en")));
      return {
        data: [[0, end || 1], [0, 0]],
        height: lanes.length * LANE + 30,
        scales: { x: { time: false }, y: { dir: -1, range: [-0.5, lanes.length - 0.5] } },
        axes: [
          timeAxis(),
          lanesAxis(names, { stroke: INK, font: `12px ${FONT}`, grid: { show: false }, gap: 8, size: 16 + 7 * Math.max(0, ...names.map((name) => name.length)) }),
          lanesAxis(counts, { side: 1, grid: { show: false }, gap: 8 }),
        ],
        series: [{}, { paths: () => null, points: { show: false } }],
        cursor: { y: false, points: { show: false } },
        hooks: { draw: [bars] },
        read: (u) => length(u.posToVal(u.cursor.left, "x")),
      };
    },

    line({ seconds, values, limit, states, start, end, timeline, trigger, device }) {
      const isFlag = limit == null && !states.length && values.every((value) => !value || value == 1);
      if (isFlag) states = ["0", "1"];
      const lane = plots[timeline].lanes.find((one) => one.name == trigger);
      const shade = painter((ctx, x, y, box, px) => {
        for (const [from, to, whose] of lane.spans) {
          if (to < start || from > end || (whose != null && device != null && whose != device)) continue;
          ctx.rect(x(from), box.top, Math.max(x(to) - x(from), 2 * px), box.height);
        }
        ctx.fillStyle = `${TONES[lane.tone] ?? LINE}26`;
        ctx.fill();
      });
      const shown = (value) => (states.length ? states[value] : number(value));
      const ofStates = { splits: () => states.map((_, place) => place), values: () => states.map((one) => shortened(one || '""', 16)) };
      const isWhole = (u, low, high) => low <= seconds[0] && high >= seconds.at(-1);
      return {
        data: [seconds, values],
        height: Math.max(states.length ? 90 : 140, 30 + 15 * states.length),
        scales: {
          x: { time: false, range: (u, low, high) => (low == null || isWhole(u, low, high) ? [start, end] : [low, high]) },
          y: { range: states.length ? [-0.4, states.length - 0.6] : withLimit(limit, 0.1) },
        },
        axes: [timeAxis(), valueAxis(states.length ? ofStates : {})],
        series: [{}, { stroke: LINE, width: 1.4, points: { size: 4, space: 9, fill: LINE }, ...(states.length && { paths: uPlot.paths.stepped({ align: 1 }) }) }],
        cursor: { y: false },
        hooks: { drawAxes: [shade], draw: [limitLine(limit)] },
        read: ({ cursor: { idx } }) => (values[idx] == null ? "" : `${shown(values[idx])} at ${length(seconds[idx])}`),
      };
    },

    peaks({ points, limit, op }, width) {
      const room = (width - 60) / points.length;
      const every = Math.ceil(24 / room);
      const label = (place) => (room > 56 ? shortened(points[place].run, Math.floor(room / 6.5)) : String(points[place].number));
      const past = painter((ctx, x, y, box) => {
        if (limit == null) return;
        ctx.fillStyle = "#16222b0d";
        ctx.fillRect(box.left, y(limit), box.width, op.includes("<") ? box.height : -box.height);
      });
      const dots = painter((ctx, x, y) =>
        points.forEach((point, place) => dot(ctx, x(place), y(point.value), room > 14 ? 5.5 : 3.5, TONES[point.verdict])),
      );
      return {
        data: [points.map((_, place) => place), points.map((point) => point.value)],
        height: 130,
        scales: { x: { time: false, range: [-0.5, points.length - 0.5] }, y: { range: withLimit(limit, 0.2) } },
        axes: [
          axis({ size: 22, splits: (u) => u.data[0].filter((place) => place % every == 0), values: (u, places) => places.map(label) }),
          valueAxis(),
        ],
        series: [{}, { paths: () => null, points: { show: false } }],
        cursor: { y: false, drag: { x: false }, points: { show: false } },
        hooks: { drawAxes: [past], draw: [limitLine(limit), dots] },
        read: ({ cursor: { idx } }) => `${points[idx].run}: ${number(points[idx].value)}`,
      };
    },

    track({ seconds, across, up, axes, timeline }, width) {
      const height = 280;
      const [inner, tall] = [width - 56 - 16 - 14, height - 22 - 16 - 8];
      const extent = (values) => [Math.min(...values), Math.max(...values)];
      const [[left, right], [bottom, top]] = [extent(across), extent(up)];
      const perPixel = 1.15 * Math.max((right - left) / inner, (top - bottom) / tall, 0.001); // the same both ways
      const around = (low, high, pixels) => [-1, 1].map((side) => (low + high + side * pixels * perPixel) / 2);
      const failed = (plots[timeline]?.lanes ?? []).filter((lane) => lane.tone == "fail").flatMap((lane) => lane.spans);
      const path = painter((ctx, x, y, box, px) => {
        Object.assign(ctx, { strokeStyle: LINE, lineWidth: 1.6 * px, lineJoin: "round", lineCap: "round" });
        // Among many positions, a long step is a jump, as when two nodes publish one topic. No line is drawn for it.
        const longest = across.length > 500 ? 12 * perPixel : Infinity;
        across.forEach((east, place) => {
          if (Math.hypot(east - across[place - 1], up[place] - up[place - 1]) > longest) ctx.moveTo(x(east) - 0.1, y(up[place]));
          ctx.lineTo(x(east), y(up[place]));
        });
        ctx.stroke();
        const mark = (place, ...style) => dot(ctx, x(across.at(place)), y(up.at(place)), ...style);
        mark(0, 4.5, "#fff", INK);
        mark(-1, 5, INK);
        for (const [from] of failed) mark(seconds.findIndex((time) => time >= from), 4.5, RED);
      });
      return {
        data: [[left, right], [bottom, top]],
        height,
        scales: { x: { time: false, range: around(left, right, inner) }, y: { range: around(bottom, top, tall) } },
        axes: [valueAxis({ size: 22, space: 50, label: `${axes[0]}, m` }), valueAxis({ size: 56, space: 50, label: `${axes[1]}, m` })],
        series: [{}, { paths: () => null, points: { show: false } }],
        cursor: { show: false },
        hooks: { draw: [path] },
      };
    },
  };

  const drawn = new Map();

  function draw(element, width = element.clientWidth) {
    if (!width || drawn.get(element)?.width == width) return;
    drawn.get(element)?.destroy();
    const plot = plots[element.dataset.plot];
    const { data, read, ...options } = KINDS[plot.kind](plot, width);
    const readout = Object.assign(document.createElement("div"), { className: "readout" });
    if (read) options.hooks.setCursor = [(u) => (readout.textContent = u.cursor.idx == null ? "" : read(u))];
    const padding = [8, plot.kind == "timeline" ? 0 : 14, 0, 0];
    drawn.set(element, new uPlot({ width, padding, legend: { show: false }, ...options }, data, element));
    element.querySelector(".uplot").append(readout);
  }

  let isPrinting = false;
  const fitted = new ResizeObserver((changes) =>
    requestAnimationFrame(() => isPrinting || changes.forEach(({ target }) => draw(target))),
  );
  const near = new IntersectionObserver(
    (changes) => changes.forEach((change) => change.isIntersecting && fitted.observe(change.target)),
    { rootMargin: "1500px" },
  );
  const elements = [...document.querySelectorAll("[data-plot]")];
  const first = elements.slice(0, DRAWN_AT_ONCE);
  first.map((element) => element.clientWidth).forEach((width, place) => draw(first[place], width));
  elements.forEach((element) => near.observe(element));

  addEventListener("beforeprint", () => {
    isPrinting = true;
    for (const element of elements) {
      const columns = element.closest(".three") ? 3 : element.closest(".figures") ? 2 : 1;
      draw(element, Math.round(PAPER_WIDTH / columns));
    }
  });
  addEventListener("afterprint", () => {
    isPrinting = false;
    elements.forEach((element) => draw(element));
  });
})();
