// The page's four views. Each draws itself, and says what a class and Enter mean in it.
"use strict";

const action = (id, onclick, ...content) => element("button", { id, onclick }, ...content);
const setHint = (...content) => $("hint").replaceChildren(...content);
const pick = (label) => (widget() ? widget().choose?.(label) : answer(label));

// The next image that waits for an answer.
const one = {
  get offer() {
    return view?.offer;
  },
  choose: (label) => pick(label),

  // A suspect label changes only when its new class is chosen.
  enter() {
    if (widget()) return widget().enter();
    const label = this.offer?.label ?? this.offer?.suggestion;
    if (label) answer(label);
  },

  async draw() {
    const { offer, skipped } = view;
    const back = action("to-skipped", () => list.open({ skipped: true }), "Look at them");
    const rest = `Every image has a label, but for ${number(skipped)} skipped. `;
    await viewer.show(offer, skipped ? [rest, back] : ["Every image has a label."]);
    setHint(...this.hint(offer ?? {}));
    classes.show(view.classes, { suggested: offer?.suggestion, present: offer?.label });
    document.activeElement.blur(); // or Enter would press the last button again
    widget()?.draw(offer);
  },

  hint({ label, suggestion, kind }) {
    const button = (id, name, ...content) => action(id, () => answer(name), ...content);
    if (label) {
      const keep = button("keep", label, "Keep ", named(label), " ", keyCap("Enter"));
      const change = suggestion && button("accept", suggestion, "Change to ", named(suggestion));
      return change ? [keep, " ", change] : [keep];
    }
    if (suggestion) {
      const accept = button("accept", suggestion, named(suggestion), " ", keyCap("Enter"));
      return ["The model's guess: ", accept];
    }
    return kind === "random" ? ["Drawn at random, so no guess is shown"] : [];
  },
};

// One image that already has an answer.
const change = {
  offer: null,
  from: "list",
  choose: (label) => pick(label),

  open(offer) {
    act(() => {
      if (mode !== "change") this.from = mode;
      this.offer = offer;
      list.place = offer.image;
      return enterMode("change");
    });
  },

  async draw() {
    const { saved, label, suggestion } = this.offer;
    await viewer.show(this.offer);
    setHint(...(saved ? ["Labelled ", named(saved), ". Choose another class."] : ["Skipped. Choose its class."]));
    $("unlabel").hidden = !saved;
    classes.show(view.classes, { suggested: suggestion, present: saved ?? label });
    document.activeElement.blur();
    widget()?.draw(this.offer);
  },
};

// Images of one predicted class, to confirm at once.
const grid = {
  label: null,
  refused: new Map(), // by class

  // Unticked images stay so. Once the rest are confirmed, they are passed, and give way to others.
  get unticked() {
    return this.refusedAs(this.label).unticked;
  },

  get passed() {
    return this.refusedAs(this.label).passed;
  },

  refusedAs(label) {
    if (!this.refused.has(label)) this.refused.set(label, { unticked: new Set(), passed: new Set() });
    return this.refused.get(label);
  },

  get ticked() {
    return tiles.all.map((tile) => tile.dataset.image).filter((own) => !this.unticked.has(own));
  },

  choose(label) {
    act(() => {
      this.label = label;
      return redraw();
    });
  },

  enter() {
    const images = this.ticked;
    const shown = tiles.all.map((tile) => tile.dataset.image);
    if (!shown.length) return;
    act(async () => {
      const reply = await post(`queues/${queue}/confirm`, { images, label: this.label });
      for (const digest of shown) if (this.unticked.has(digest)) this.passed.add(digest);
      await show(reply, "did");
      const left = images.length - (reply.step?.count ?? 0);
      const why = "they were answered elsewhere, or the random draw now needs them";
      if (left) warn(`${number(left)} of the ticked images got no label: ${why}.`);
    });
  },

  // As many as fill the room, so that none is confirmed unseen.
  get room() {
    const { clientWidth, clientHeight } = $("scroller");
    const side = clientWidth < 600 ? 104 : 150;
    const columns = Math.max(2, Math.floor(clientWidth / side));
    const rows = Math.max(1, Math.round(clientHeight / (clientWidth / columns)));
    $("tiles").style.setProperty("--columns", columns);
    $("tiles").style.setProperty("--rows", rows);
    return columns * rows;
  },

  async draw() {
    if (!view.classes.some((own) => own.name === this.label)) this.label = null;
    this.dressBars(this.label ?? "…");
    const room = this.room;
    const wanted = { most: room + this.passed.size, ...(this.label && { label: this.label }) };
    const { label, counts, images } = await get(`queues/${queue}/grid`, wanted);
    this.label = label;
    const dress = (tile, { image, file }) => {
      Object.assign(tile, { ariaLabel: file, onclick: () => this.tick([image]) });
    };
    const note = label
      ? ["No more images look like ", named(label), ". Choose another class."]
      : ["The random draw needs all the images that are left. Label them one at a time."];
    tiles.show(images.filter((own) => !this.passed.has(own.image)).slice(0, room), dress, note);
    this.dressBars(label);
    $("more-tiles").hidden = true;
    const waiting = new Map(Object.entries(counts));
    const left = (name) => Math.max(0, (waiting.get(name) ?? 0) - this.refusedAs(name).passed.size);
    const rows = view.classes.map((own) => ({ ...own, count: left(own.name) }));
    classes.show(rows, { suggested: label });
    tiles.focus();
    // Enter must not confirm images that are still on their way.
    const pictures = [...$("tiles").querySelectorAll("img")];
    await Promise.all(pictures.map((image) => this.loaded(image)));
    this.drawTicks();
  },

  async loaded(image) {
    const digest = image.parentElement.dataset.image;
    image.loading = "eager";
    if (!image.complete) {
      await new Promise((end) => ["load", "error"].map((on) => image.addEventListener(on, end)));
    }
    if (!image.naturalWidth) this.unticked.add(digest);
  },

  dressBars(label) {
    $("grid-title").replaceChildren(...(label ? ["Untick what is not ", named(label)] : []));
    setHint("These teach the model, and never measure it.");
    this.drawTicks();
  },

  tick(digests, on = this.unticked.has(digests[0])) {
    for (const digest of digests) this.unticked[on ? "delete" : "add"](digest);
    this.drawTicks();
  },

  tickAll() {
    this.tick(tiles.all.map((tile) => tile.dataset.image), !this.ticked.length);
  },

  drawTicks() {
    const count = this.ticked.length;
    for (const tile of tiles.all) tile.ariaPressed = !this.unticked.has(tile.dataset.image);
    $("tick-all").textContent = count ? "Untick all" : "Tick all";
    $("confirm").replaceChildren(count ? `Confirm ${count} ` : "Show others ", keyCap("Enter"));
    $("confirm").disabled = $("tick-all").disabled = !tiles.all.length;
  },
};

// The images that have an answer, newest first.
const list = {
  PAGE: 60,
  only: {}, // a `label`, or the `skipped`
  most: 60,
  place: null, // the image to come back to

  choose(label) {
    this.open(label === this.only.label ? {} : { label });
  },

  open(only) {
    act(() => {
      Object.assign(this, { only, most: this.PAGE, place: null });
      return enterMode("list");
    });
  },

  more() {
    act(() => {
      this.most += this.PAGE;
      this.place = tiles.all.at(-1).dataset.image;
      return redraw();
    });
  },

  async draw() {
    const chosen = view.classes.find((own) => own.name === this.only.label);
    if (this.only.label && !chosen) this.only = {};
    const { total, images } = await get(`queues/${queue}/answered`, { ...this.only, most: this.most });
    const dress = (tile, offer) => {
      const was = offer.label && offer.label !== offer.saved ? `was ${offer.label}` : offer.file;
      tile.append(named(offer.saved ?? "skipped"), element("span", { className: "soft" }, was));
      tile.onclick = () => change.open(offer);
    };
    tiles.show(images, dress, [this.only.skipped ? "No image is skipped." : "No labels here yet."]);
    $("more-tiles").hidden = images.length === total;
    $("more-tiles").textContent = `Show more (${number(total - images.length)})`;
    $("only-all").ariaPressed = !chosen && !this.only.skipped;
    $("only-all").lastElementChild.textContent = number(view.queues[queue].done);
    $("only-skipped").ariaPressed = Boolean(this.only.skipped);
    $("only-skipped").lastElementChild.textContent = number(view.skipped);
    $("only-class").hidden = !chosen;
    $("only-class").firstElementChild.textContent = chosen?.name ?? "";
    $("edit-class").textContent = chosen?.added ? "Rename, merge or remove…" : "Move its labels…";
    $("edit-class").disabled = !chosen?.count;
    setHint("Open an image to change its label.", widget() ? "" : " Choose a class to see or edit it alone.");
    classes.show(view.classes, { suggested: chosen?.name });
    tiles.focus(this.place);
  },
};

const MODES = { one, change, grid, list };
