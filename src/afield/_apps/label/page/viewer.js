// One image, to zoom and pan. All its pixels are fetched only once someone looks closely.
"use strict";

class Viewer {
  static FIRST_SIDE = 1400; // the most that the server sends at first
  static MOST = 4; // times its full size, or times the size that fits if that is larger
  static STEP = 1.5;

  #frame = $("frame");
  #digest = null;
  #full = null; // the loading of all the pixels
  #zoom = 1; // 1 fits the frame
  #centre = [0.5, 0.5]; // the point of the image in the middle of the frame
  #pointers = new Map();

  constructor() {
    const frame = this.#frame;
    new ResizeObserver(() => this.#draw()).observe(frame);
    frame.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    frame.ondblclick = (event) => this.toggle(this.#at(event));
    frame.onpointerdown = (event) => {
      if (event.button) return;
      this.#pointers.set(event.pointerId, this.#at(event));
    };
    addEventListener("pointermove", (event) => this.#drag(event));
    for (const end of ["pointerup", "pointercancel"]) {
      addEventListener(end, (event) => this.#pointers.delete(event.pointerId));
    }
  }

  get isZoomed() {
    return this.#zoom > 1;
  }

  // `note` takes the place of the image where there is none.
  async show(offer, note) {
    if (!offer || offer.image !== this.#digest) {
      const image = offer && (await this.#load(offer.image, "large"));
      if (image) $("image").replaceWith(image);
      $("image").hidden = $("zoom").hidden = !image;
      $("no-image").hidden = Boolean(image);
      $("no-image").replaceChildren(
        ...(offer ? [named(offer.file), " cannot be shown: it has moved or changed."] : note),
      );
      this.#digest = image ? offer.image : null;
      this.#full = null;
      this.fit();
    }
    $("folder").replaceChildren(offer ? named(`${offer.folder}/`) : "");
    $("file").textContent = offer?.file ?? "";
    $("where").title = $("where").textContent;
  }

  fit() {
    this.#zoom = 1;
    this.#draw();
  }

  // To one of the image's pixels for each of the page's, and back. A small image doubles.
  async toggle(point) {
    if (this.isZoomed) return this.fit();
    const digest = this.#digest;
    await this.#loadFull();
    if (digest && digest === this.#digest) this.zoomBy(this.#fits < 1 ? 1 / this.#fits : 2, point);
  }

  // The part of the image at `point`, which is measured from the frame's middle, stays there.
  zoomBy(factor, point = [0, 0]) {
    if (!this.#digest) return;
    const before = this.#size;
    this.#zoom = clamp(this.#zoom * factor, 1, Viewer.MOST * Math.max(1, 1 / this.#fits));
    const after = this.#size;
    this.#centre = this.#centre.map((own, n) => own + point[n] / before[n] - point[n] / after[n]);
    this.#draw();
    if (this.isZoomed) this.#loadFull();
  }

  // Moves the view by so many pixels.
  pan(by) {
    if (!this.#digest) return;
    this.#centre = this.#centre.map((own, n) => own + by[n] / this.#size[n]);
    this.#draw();
  }

  get #room() {
    return [this.#frame.clientWidth, this.#frame.clientHeight];
  }

  get #pixels() {
    return [$("image").naturalWidth, $("image").naturalHeight];
  }

  get #fits() {
    return Math.min(...this.#room.map((side, n) => side / this.#pixels[n]));
  }

  get #size() {
    return this.#pixels.map((side) => side * this.#fits * this.#zoom);
  }

  #load(digest, size) {
    const src = imageAddress(digest, size);
    const image = element("img", { id: "image", alt: "The image to label", draggable: false });
    return new Promise((resolve) =>
      Object.assign(image, { onload: () => resolve(image), onerror: () => resolve(null), src }),
    );
  }

  #loadFull() {
    const digest = this.#digest;
    if (!digest || Math.max(...this.#pixels) < Viewer.FIRST_SIDE) return null;
    return (this.#full ??= this.#load(digest, "full").then((image) => {
      if (!image || digest !== this.#digest) return;
      $("image").replaceWith(image);
      this.#draw();
    }));
  }

  #at({ clientX, clientY }) {
    const { left, top, width, height } = this.#frame.getBoundingClientRect();
    return [clientX - left - width / 2, clientY - top - height / 2];
  }

  #wheel(event) {
    event.preventDefault();
    // A pinch on a touchpad comes as small steps of the wheel with Ctrl.
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1);
    this.zoomBy(Viewer.STEP ** clamp(-pixels / 120, -1, 1), this.#at(event));
  }

  // One pointer pans, and two also pinch.
  #drag(event) {
    const from = this.#pointers.get(event.pointerId);
    if (!from) return;
    const to = this.#at(event);
    this.#pointers.set(event.pointerId, to);
    const other = [...this.#pointers.values()].find((own) => own !== to);
    if (!other) return this.pan(from.map((own, n) => own - to[n]));
    const apart = ([x, y]) => Math.max(1, Math.hypot(x - other[0], y - other[1]));
    this.zoomBy(apart(to) / apart(from), from.map((own, n) => (own + other[n]) / 2));
    this.pan(from.map((own, n) => (own - to[n]) / 2));
  }

  #draw() {
    const room = this.#room;
    if (!this.#digest || !room[0] || !room[1]) return;
    const size = this.#size;
    const edges = size.map((side, n) => Math.min(0.5, room[n] / side / 2));
    this.#centre = this.#centre.map((own, n) => clamp(own, edges[n], 1 - edges[n]));
    const [left, top] = size.map((side, n) => `${room[n] / 2 - this.#centre[n] * side}px`);
    Object.assign($("image").style, { left, top, width: `${size[0]}px`, height: `${size[1]}px` });
    this.#frame.classList.toggle("zoomed", this.isZoomed);
    $("zoom-out").disabled = !this.isZoomed;
    const percent = `${Math.round(100 * this.#fits * this.#zoom)}%`;
    $("zoom-full").textContent = this.isZoomed ? percent : "Zoom";
  }
}
