"""What a browser would post from a page."""

from html.parser import HTMLParser


class _Form(HTMLParser):
    def __init__(self):
        super().__init__()
        self.forms, self.kinds = {}, {}
        self._form = self._text = self._select = None
        self._templates = 0

    def handle_starttag(self, tag, pairs):
        given = dict(pairs)
        self._templates += tag == "template"
        if self._templates:
            return
        if tag == "form":
            self._form = given.get("id", "")
        elif tag == "option" and self._select:
            values, is_multiple = self._select
            if "selected" in given or not (values or is_multiple):
                values[:] = [*(values if is_multiple else ()), given.get("value", "")]
        elif tag in ("input", "textarea", "select") and "__prefix__" not in given.get("name", "__prefix__"):
            kind = self.kinds[given["name"]] = given.get("type", "text" if tag == "input" else tag)
            is_off = kind in ("checkbox", "radio") and "checked" not in given
            if is_off or kind in ("file", "submit") or "disabled" in given:
                return
            values = self.forms.setdefault(given.get("form", self._form), {}).setdefault(given["name"], [])
            if tag == "select":
                values.append([])
                self._select = values[-1], "multiple" in given
            else:
                values.append([given.get("value") or ("on" if kind == "checkbox" else "")])
                self._text = values[-1] if tag == "textarea" else None

    def handle_data(self, text):
        if self._text:
            self._text[0] = text.removeprefix("\n").replace("\r\n", "\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        self._templates -= tag == "template"
        self._text = None
        if tag == "select":
            self._select = None


def forms_on(page):
    """By each form's id, its lists of values by name."""
    parser = _Form()
    parser.feed(page.text)
    return {
        key: {name: [one for part in parts for one in part] for name, parts in form.items()}
        for key, form in parser.forms.items()
    }


def form_on(page):
    """The one that carries a stamp."""
    (form,) = [form for form in forms_on(page).values() if "_opened" in form]
    return form


def inputs_on(page):
    """The type of each input, by its name."""
    parser = _Form()
    parser.feed(page.text)
    return parser.kinds
