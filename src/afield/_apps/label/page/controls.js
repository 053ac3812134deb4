// What each key and button does.
"use strict";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PAN_PIXELS = 80;
const DOUBLE_TAP_MS = 350;

// A key that is held down must not answer image after image, so few actions may repeat.
const repeating = (work) => Object.assign(work, { repeats: true });

function searchKey({ key }) {
  if (key === "Escape") return () => classes.clear();
  if (key === "ArrowDown" || key === "ArrowUp") return repeating(() => classes.move(ARROWS[key][1]));
  // Only an image can start a new class.
  const found = classes.found ?? (MODES[mode].offer && !widget() && $("search").value.trim());
  if (key === "Enter" && found) return () => MODES[mode].choose(found);
}

function imageKey({ key, shiftKey }, isOnButton) {
  if (shiftKey && ARROWS[key]) {
    return repeating(() => viewer.pan(ARROWS[key].map((own) => own * PAN_PIXELS)));
  }
  if (key === "ArrowUp" || key === "=") return repeating(() => viewer.zoomBy(Viewer.STEP));
  if (key === "ArrowDown" || key === "-") return repeating(() => viewer.zoomBy(1 / Viewer.STEP));
  if (key === " " && !isOnButton) return () => viewer.toggle();
  if (key === "Escape" && viewer.isZoomed) return () => viewer.fit();
  if (key === "+") return nameNewClass;
  if (key === "Enter" && widget() && !isOnButton) return () => widget().enter();
  if (mode === "change") return key === "Escape" ? () => $("back").click() : undefined;
  if (key === "ArrowLeft") return () => step("undo");
  if (key === "ArrowRight") return () => answer(null);
  if (key === "Enter" && !isOnButton) return () => one.enter();
}

function tilesKey({ key }, isOnButton) {
  if (ARROWS[key]) return repeating(() => tiles.move(ARROWS[key]));
  if (key === "Escape") return () => openMode("one");
  if (key === "Enter" && mode === "grid" && (tiles.focused || !isOnButton)) return () => grid.enter();
}

function pageKey(event) {
  const { key, ctrlKey, metaKey, altKey, shiftKey, target } = event;
  if (altKey) return undefined;
  if (ctrlKey || metaKey) {
    const way = { z: shiftKey ? "redo" : "undo", y: "redo" }[key.toLowerCase()];
    return way && (() => step(way));
  }
  const ofMode = mode === "grid" || mode === "list" ? tilesKey : imageKey;
  const own = ofMode(event, target.tagName === "BUTTON");
  if (own) return own;
  if (key === "Backspace") return () => step("undo");
  if (key === ",") return () => openMode(mode === "grid" ? "one" : "grid");
  if (key === ".") return () => openMode(mode === "list" ? "one" : "list");
  if (key === "?") return () => $("keys").showModal();
  if (key === "/") return () => $("search").focus();
  if (classes.named(key)) return () => MODES[mode].choose(classes.named(key));
  if (view.widget === "number") return void (/^\d$/.test(key) && $("value").focus());
  if (!classes.hasKeys && /^\S$/u.test(key)) $("search").focus(); // which then takes the letter
}

document.addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open]")) {
    if (event.repeat && event.key === "Enter") event.preventDefault();
    return;
  }
  if (event.isComposing || !view) return;
  if (event.target === $("value") && amount.takes(event)) return;
  const work = event.target === $("search") ? searchKey(event) : pageKey(event);
  if (!work) return;
  event.preventDefault();
  if (!event.repeat || work.repeats) work();
});

// The second half of a double click would answer the next image, which nobody has seen.
let lastTap = -Infinity;
document.addEventListener(
  "click",
  (event) => {
    // Not every phone counts its taps.
    const isQuick = event.timeStamp - lastTap < DOUBLE_TAP_MS && matchMedia("(pointer: coarse)").matches;
    lastTap = event.timeStamp;
    if ((event.detail > 1 || isQuick) && event.target.closest(".class, #actions")) event.stopPropagation();
  },
  { capture: true },
);

for (const [id, onclick] of Object.entries({
  "queue-target": () => act(() => enterQueue("target")),
  "queue-suspects": () => act(() => enterQueue("suspects")),
  "mode-one": () => openMode("one"),
  "mode-grid": () => openMode("grid"),
  "mode-list": () => openMode("list"),
  help: () => $("keys").showModal(),
  finish,
  "zoom-in": () => viewer.zoomBy(Viewer.STEP),
  "zoom-out": () => viewer.zoomBy(1 / Viewer.STEP),
  "zoom-full": () => viewer.toggle(),
  skip: () => answer(null),
  unlabel: () => answer(null),
  back: () => act(() => enterMode(change.from)),
  undo: () => step("undo"),
  redo: () => step("redo"),
  "new-class": nameNewClass,
  "save-value": () => amount.enter(),
  confirm: () => grid.enter(),
  "tick-all": () => grid.tickAll(),
  "only-all": () => list.open({}),
  "only-skipped": () => list.open({ skipped: true }),
  skipped: () => list.open({ skipped: true }),
  "edit-class": editClass,
  "more-tiles": () => list.more(),
})) {
  $(id).onclick = onclick;
}
// A click on these leaves the keys with the image.
for (const id of ["zoom", "tick-all"]) $(id).onmousedown = (event) => event.preventDefault();
start();
