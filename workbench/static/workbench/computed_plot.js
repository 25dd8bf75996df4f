// Draws a computed signal against its limits. The chart around it brings the events, the read-out and the zoom.
customElements.define(
  "tg-computed",
  class extends HTMLElement {
    #plot = null;
    #redraw = () => requestAnimationFrame(() => this.isConnected && this.#draw());
    #resized = new ResizeObserver(this.#redraw);
    #themed = new MutationObserver(this.#redraw);

    connectedCallback() {
      this.#resized.observe(this);
      this.#themed.observe(document.documentElement, { attributeFilter: ["class"] });
    }

    disconnectedCallback() {
      this.#resized.disconnect();
      this.#themed.disconnect();
      this.#plot?.destroy();
    }

    #draw() {
      const { lines, limits, times, values, timeTicks, valueTicks } = JSON.parse(this.dataset.plot);
      const colour = (name, of = this) => getComputedStyle(of).getPropertyValue(name);
      const tones = [...this.parentNode.previousElementSibling.querySelectorAll("span")].map((key) => colour("--tone", key));
      const { axis, limitLine } = plotParts({ ink: colour("--tg-strong"), faint: colour("--tg-soft"), grid: colour("--tg-line") });
      const gridAt = (ticks) => axis({ size: 0, splits: () => ticks, values: () => [] });
      const options = {
        width: this.clientWidth,
        height: this.clientHeight,
        padding: [0, 0, 0, 0],
        legend: { show: false },
        cursor: { show: false },
        scales: { x: { time: false, range: times }, y: { range: values } },
        axes: [gridAt(timeTicks), gridAt(valueTicks)],
        series: [{}, ...lines.map((line, place) => ({ stroke: tones[place], width: 2, points: { size: 5, space: 12, fill: tones[place], filter: alone } }))],
        hooks: { draw: limits.map((limit, place) => limitLine(limit, place % 2 ? [2, 2] : undefined)) },
      };
      this.#plot?.destroy();
      this.#plot = new uPlot(options, uPlot.join(lines), this);

      // Where there are too many points to mark, one with no neighbour would not show at all.
      function alone({ data }, series, marksAll) {
        const known = [...data[series].entries()].filter(([, value]) => value !== undefined);
        const isAlone = ([, value], place) => value != null && known[place - 1]?.[1] == null && known[place + 1]?.[1] == null;
        return marksAll ? null : known.filter(isAlone).map(([place]) => place);
      }
    }
  },
);
