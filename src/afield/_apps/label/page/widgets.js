// Answers that one key cannot give: several tags, and a number. Enter saves either.
"use strict";

const tags = {
  ticked: new Set(),

  draw(offer) {
    const label = offer?.saved ?? offer?.suggestion ?? "none";
    this.ticked = new Set(label === "none" ? [] : label.split(";"));
    this.redraw(offer);
  },

  redraw(offer) {
    classes.show(view.classes, { ticked: this.ticked });
    if (!offer) return;
    const count = this.ticked.size;
    const text = count ? `Save ${counting(count, "tag")} ` : "Save with no tag ";
    const save = action("accept", () => this.enter(), text, keyCap("Enter"));
    const why = offer.saved ? "" : offer.suggestion ? "The model's guess is ticked" : "Drawn at random";
    setHint(save, element("span", {}, why));
  },

  choose(name) {
    if (busy || !MODES[mode].offer) return;
    this.ticked.delete(`${name}?`);
    if (!this.ticked.delete(name)) this.ticked.add(name);
    classes.clear();
    this.redraw(MODES[mode].offer);
    document.activeElement.blur(); // or Enter would press the tag again
  },

  enter() {
    answer([...this.ticked].join(";") || "none");
  },
};

const amount = {
  draw(offer) {
    classes.show([], {});
    $("value").value = offer?.saved ?? "";
    $("value").disabled = $("save-value").disabled = !offer;
    if (offer?.suggestion) setHint("The model's guess: ", named(offer.suggestion));
    else if (offer?.saved) setHint("Labelled ", named(offer.saved), ". Type another number.");
    $("value").focus();
    $("value").select();
  },

  enter() {
    if ($("value").value.trim()) answer($("value").value);
  },

  // While the field is empty, the keys that a number cannot start with stay the page's.
  takes({ key, ctrlKey, metaKey }) {
    if (key === "Enter" || key === "Escape") return false;
    return Boolean($("value").value) || (/^[\d.,+-]$/.test(key) && !ctrlKey && !metaKey) || key === "Backspace";
  },
};

const widget = () => ({ tags, number: amount })[view?.widget];
