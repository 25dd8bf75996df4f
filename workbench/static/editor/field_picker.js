// Offers the fields seen under a variable's input, narrowed by what is typed.
const MAX_SHOWN = 50;
const SOURCE = '[name="variable-source"]';

const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

export function offerFields(form) {
  const list = element("ul", { id: "field-offers", role: "listbox", tabIndex: -1 });
  let offers = [];
  let shown = [];
  let input = null;
  let place = -1;

  fetch(form.dataset.fields)
    .then((answer) => answer.json())
    .then(({ fields }) => {
      offers = fields;
      if (input) open(input);
    })
    .catch(() => {}); // fields can still be typed

  function open(target) {
    input = target;
    const isChosen = offers.some((offer) => offer.source === input.value);
    const words = isChosen ? [] : input.value.toLowerCase().split(/\s+/);
    const matching = offers.filter((offer) => words.every((word) => offer.source.toLowerCase().includes(word)));
    shown = matching.slice(0, MAX_SHOWN);
    list.replaceChildren(
      ...shown.map((offer, index) =>
        element(
          "li",
          { id: `field-offer-${index}`, role: "option", onclick: () => choose(offer) },
          element("code", {}, offer.source),
          element("span", { className: "tg-soft" }, offer.about),
        ),
      ),
    );
    const more = matching.length - shown.length;
    if (more) list.append(element("li", { className: "tg-soft" }, `${more} more: type to narrow them down`));
    if (shown.length) target.after(list);
    else list.remove();
    if (!input) return; // moving the list can take the focus away, which closes it
    input.ariaExpanded = shown.length > 0;
    highlight(-1);
  }

  function close() {
    if (input) input.ariaExpanded = false;
    input = null;
    list.remove();
  }

  function highlight(index) {
    place = index;
    [...list.children].forEach((item, own) => (item.ariaSelected = own === index));
    list.children[index]?.scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", list.children[index]?.id ?? "");
  }

  function choose(offer) {
    const chosen = input;
    chosen.value = offer.source;
    nameAfter(chosen, offer.name);
    chosen.dispatchEvent(new Event("input", { bubbles: true }));
    close();
  }

  function nameAfter(source, wanted) {
    const own = source.closest("[data-row]").querySelector('[name="variable-name"]');
    if (own.value && (own.value !== own.dataset.suggested || form.elements.condition.value.includes(own.value))) return;
    const taken = [...form.querySelectorAll('[name="variable-name"]')].filter((one) => one !== own).map((one) => one.value);
    let name = wanted;
    for (let number = 2; taken.includes(name); number++) name = `${wanted}${number}`;
    own.value = own.dataset.suggested = name;
  }

  list.addEventListener("mousedown", (event) => event.preventDefault()); // the input keeps the focus
  for (const kind of ["focusin", "input", "click"]) {
    form.addEventListener(kind, ({ target }) => target.matches(SOURCE) && open(target));
  }
  form.addEventListener("focusout", close);
  form.addEventListener("change", ({ target }) => {
    const typed = target.matches(SOURCE) && target.value.match(/\.([a-z_]\w*)$/i);
    if (typed) nameAfter(target, typed[1].toLowerCase());
  });
  form.addEventListener("keydown", (event) => {
    if (!list.isConnected) return;
    if (event.key === "ArrowDown") highlight((place + 1) % shown.length);
    else if (event.key === "ArrowUp") highlight((place > 0 ? place : shown.length) - 1);
    else if (event.key === "Enter" && (place >= 0 || shown.length === 1)) choose(shown[Math.max(place, 0)]);
    else if (event.key === "Escape" || event.key === "Enter") close();
    else return;
    event.preventDefault();
  });
}
