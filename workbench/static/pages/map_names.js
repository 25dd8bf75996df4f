// Moves each name on a map to the nearest free place. Only the browser knows how large names and the sheet are.
const GAP = 2;
const REACH = 8; // in lines. A name that finds no room within it is left to its tooltip.

const crosses = (one, other) => one.left < other.right + GAP && other.left < one.right + GAP && one.top < other.bottom && other.top < one.bottom;
const holds = (outer, inner) => outer.left <= inner.left && inner.right <= outer.right && outer.top <= inner.top && inner.bottom <= outer.bottom;

// The places to try, nearest first. Sideways counts for less, since a name is wider than it is high.
function placesFor(box, sheet) {
  const places = [];
  for (let row = -2 * REACH; row <= 2 * REACH; row++) {
    for (let column = -6; column <= 6; column++) {
      const left = Math.max(sheet.left + GAP, Math.min(box.left + column * (box.width / 4 + GAP), sheet.right - box.width - GAP));
      places.push(new DOMRect(left, box.top + row * (box.height / 2 + 0.1), box.width, box.height));
    }
  }
  const distance = (place) => Math.hypot((place.left - box.left) / 2, place.top - box.top);
  return places.sort((one, other) => distance(one) - distance(other));
}

class MapNames extends HTMLElement {
  #resized = new ResizeObserver(() => this.#arrange());

  connectedCallback() {
    for (const element of [this, ...this.children]) this.#resized.observe(element); // a name, when its font has come
  }

  disconnectedCallback() {
    this.#resized.disconnect();
  }

  #arrange() {
    const names = [...this.children];
    for (const name of names) name.style.translate = name.style.visibility = "";
    const boxOf = (element) => element.getBoundingClientRect();
    // Devices that have no name may be hundreds, and would leave no room.
    const taken = [...this.parentElement.querySelectorAll(":not(.tg-muted) > .tg-here, .tg-scale, .tg-north, .tg-credit")].map(boxOf);
    const [sheet, ...boxes] = [this, ...names].map(boxOf);
    names.forEach((name, index) => {
      const box = boxes[index];
      // A zone's name has no dot or colour to be known by, so it must stay close.
      const isNear = (place) => name.matches(".tg-device-name") || Math.abs(place.top - box.top) <= 2.1 * box.height;
      const place = placesFor(box, sheet).find((one) => isNear(one) && holds(sheet, one) && !taken.some((other) => crosses(one, other)));
      if (!place) return (name.style.visibility = "hidden");
      name.style.translate = `${place.left - box.left}px ${place.top - box.top}px`;
      taken.push(place);
    });
  }
}

customElements.define("tg-map-names", MapNames);
