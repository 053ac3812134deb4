// The list of classes: each one's key and examples, and searching among them.
"use strict";

class ClassList {
  static MOST_SHOWN = 60;

  #classes = [];
  #rows = new Map();
  #keys = new Map();
  #shown = [];
  #place = 0;
  #marked = {};

  constructor(choose) {
    this.choose = choose;
    this.search = $("search");
    this.search.addEventListener("input", () => this.#filter());
    const list = $("classes");
    list.onscroll = () => this.#countBelow();
    new ResizeObserver(list.onscroll).observe(list);
    $("below").onclick = () => list.scrollBy({ top: 0.8 * list.clientHeight });
  }

  static plain(text) {
    return text.normalize("NFD").replace(/\p{M}/gu, "").replace(/[\s_-]+/g, " ").toLowerCase().trim();
  }

  // With more classes than keys, typing searches.
  get hasKeys() {
    return this.#keys.size > 0;
  }

  named(key) {
    return this.#keys.get(key.toLowerCase());
  }

  // What Enter chooses in the search box, if a class matches.
  get found() {
    return this.#query ? this.#shown[this.#place] : undefined;
  }

  show(classes, marked) {
    this.#classes = classes;
    this.#marked = marked;
    this.#keys = new Map(classes.filter((own) => own.key).map((own) => [own.key, own.name]));
    this.search.placeholder = this.hasKeys
      ? "Search the classes  /"
      : `Type to search ${number(classes.length)} classes`;
    this.#filter();
  }

  move(step) {
    this.#place = Math.max(0, Math.min(this.#shown.length - 1, this.#place + step));
    this.#draw();
    this.#rows.get(this.#shown[this.#place])?.scrollIntoView({ block: "nearest" });
  }

  clear() {
    this.search.value = "";
    this.search.blur();
    this.#filter();
  }

  get #query() {
    return ClassList.plain(this.search.value);
  }

  #filter() {
    const query = this.#query;
    const rank = ({ name, count }) => {
      if (query) {
        const plain = ClassList.plain(name);
        if (!query.split(" ").every((word) => plain.includes(word))) return Infinity;
        return plain === query ? 0 : plain.startsWith(query) ? 1 : 2;
      }
      // Too many to scan by eye: the marked ones lead, and then those already used.
      if (this.hasKeys) return 0;
      return Object.values(this.#marked).includes(name) ? 0 : count ? 1 : 2;
    };
    const matches = this.#classes
      .map((own) => [rank(own), own.name])
      .filter(([place]) => place < Infinity)
      .sort(([one], [other]) => one - other);
    this.#shown = matches.slice(0, ClassList.MOST_SHOWN).map(([, name]) => name);
    this.#place = 0;
    const hidden = matches.length - this.#shown.length;
    const more = $("more");
    more.hidden = matches.length > 0 && !hidden;
    more.textContent = hidden
      ? `Search to find the other ${number(hidden)}.`
      : "No class has that name.";
    this.#draw();
  }

  #draw() {
    const byName = new Map(this.#classes.map((own) => [own.name, own]));
    const rows = this.#shown.map((name) => this.#row(byName.get(name)));
    const list = $("classes");
    list.classList.toggle("many", this.#classes.length > 6);
    list.classList.toggle("crowded", this.#classes.length > 8);
    if (rows.length !== list.children.length || rows.some((row, n) => row !== list.children[n])) {
      list.replaceChildren(...rows);
      list.scrollTop = 0;
    }
    this.#countBelow();
  }

  // A phone shows no scroll bar.
  #countBelow() {
    const { bottom } = $("classes").getBoundingClientRect();
    const isCut = (name) => name.getBoundingClientRect().bottom > bottom;
    const count = [...$("classes").querySelectorAll(".name")].filter(isCut).length;
    $("below").hidden = !count;
    $("below").textContent = `${count} more ↓`;
  }

  #row({ name, key, count, examples }) {
    if (!this.#rows.has(name)) {
      const row = $("class-row").content.firstElementChild.cloneNode(true);
      row.querySelector(".name").textContent = row.title = name;
      row.addEventListener("click", () => this.choose(name));
      this.#rows.set(name, row);
    }
    const row = this.#rows.get(name);
    row.querySelector("kbd").textContent = key ?? "";
    row.querySelector(".count").textContent = count || "";
    row.classList.toggle("found", name === this.found);
    row.classList.toggle("suggested", name === this.#marked.suggested);
    row.ariaPressed = this.#marked.ticked?.has(name) ?? null;
    row.classList.toggle("present", name === this.#marked.present);
    if (row.dataset.examples !== examples.join()) {
      row.dataset.examples = examples.join();
      row.querySelector(".examples").replaceChildren(...examples.map((own) => thumbnail(own)));
    }
    return row;
  }
}
