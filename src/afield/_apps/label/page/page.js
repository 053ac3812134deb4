// What the person can do. The page moves on only once the server has saved an answer.
"use strict";

let queue = document.body.dataset.queue;
let mode = "one";
let view = null;
let busy = false;
let polling = null;
let ahead = []; // holds the next image in the browser's memory

const viewer = new Viewer();
const tiles = new Tiles();
const classes = new ClassList((label) => MODES[mode].choose(label));

// One action at a time: a key pressed meanwhile would label an image that nobody has seen.
async function act(work) {
  if (busy) return;
  document.body.ariaBusy = busy = true;
  try {
    await work();
  } catch (error) {
    if (error instanceof Gone) showGone(error);
    else warn(error.message);
  } finally {
    document.body.ariaBusy = busy = false;
  }
}

function warn(message) {
  $("alert").textContent = message;
  $("alert").hidden = !message;
}

function showGone({ message, advice }) {
  $("gone").querySelector("h2").textContent = message;
  $("gone").querySelector("p").textContent = advice;
  $("gone").showModal();
  warn(`${message}. ${advice}`);
}

// A label of null skips the image.
function answer(label) {
  if (MODES[mode].offer) act(() => send({ label }));
}

function nameNewClass() {
  if (!MODES[mode].offer || widget()) return;
  act(async () => {
    $("new-name").value = $("search").value;
    if (await choice($("naming"))) await send({ label: $("new-name").value }, true);
  });
}

async function send(given, isNamed = false) {
  const { image, saved, file } = MODES[mode].offer;
  const reply = await post(`queues/${queue}/answer`, { image, seen: saved, ...given });
  if (reply.new) {
    const label = await meantClass(reply, isNamed);
    if (label) await send({ ...given, label, surely_new: true });
    return;
  }
  if (reply.saved) {
    const chosen = await question(
      ["This image has another label by now"],
      [named(file), " was labelled ", named(reply.saved), " in another tab, or in the file."],
      { theirs: ["Keep ", named(reply.saved)], mine: ["Change it to ", named(given.label)] },
    );
    const label = chosen === "mine" ? given.label : reply.saved;
    if (chosen) await send({ ...given, label, seen: reply.saved });
    return;
  }
  if (mode === "change") mode = change.from;
  await show(reply, "did");
}

// The class that a new name stands for, if any. Enter alone never adds one from the search box.
async function meantClass({ new: name, meant, nearest }, isNamed) {
  if (isNamed && !meant) return name;
  const add = { add: ["Add ", named(name)] };
  const cancel = { cancel: ["Cancel"] };
  const chosen = await question(
    nearest ? ["Did you mean ", named(nearest), "?"] : ["Add a class?"],
    [named(name), " is not a class yet."],
    nearest ? { use: ["Use ", named(nearest)], ...add, ...cancel } : { ...cancel, ...add },
  );
  return { use: nearest, add: name }[chosen];
}

function editClass() {
  const { name, count, added } = view.classes.find((own) => own.name === list.only.label);
  const others = view.classes.map((own) => own.name).filter((own) => own !== name);
  const labels = counting(count, "label");
  $("editing-title").replaceChildren(named(name), ` has ${labels}`);
  $("editing-text").textContent = added
    ? "Give it a new name, or name the class to merge it into."
    : "The model keeps this class. Name the class to move its labels to.";
  $("class-names").replaceChildren(...others.map((value) => element("option", { value })));
  $("remove").textContent = added ? `Remove it and its ${labels}` : `Remove its ${labels}`;
  $("other-name").value = "";
  $("other-name").oninput = () => {
    const isKnown = others.map(ClassList.plain).includes(ClassList.plain($("other-name").value));
    $("move").textContent = !added ? "Move" : isKnown ? "Merge" : "Rename";
  };
  $("other-name").oninput();
  act(async () => {
    const chosen = await choice($("editing"));
    if (!chosen) return;
    const move = (to, surely_new) => post(`queues/${queue}/move`, { label: name, to, surely_new });
    let reply = await move(chosen === "move" ? $("other-name").value : null, false);
    if (reply.new) {
      const to = await meantClass(reply, added);
      if (!to) return;
      reply = await move(to, true);
    }
    if (reply.step?.label) list.only = { label: reply.step.label };
    await show(reply, "did");
  });
}

// `way` is "undo" or "redo".
function step(way) {
  if (!view?.[way]) return;
  act(async () => {
    const reply = await post(`queues/${queue}/${way}`);
    if (mode === "change") mode = change.from;
    await show(reply, way);
  });
}

async function enterMode(name) {
  const next = await get(`queues/${queue}`);
  mode = name;
  await show(next);
}

function openMode(name) {
  if (name === "list") list.open({});
  else if (name !== "grid" || (queue === "target" && !widget())) act(() => enterMode(name));
}

async function enterQueue(name, wanted = "one") {
  const next = await get(`queues/${name}`);
  [queue, mode, list.only] = [name, wanted, {}];
  $("saved").replaceChildren();
  await show(next);
}

// The address says where the person was, so that a reload comes back there.
function start() {
  const [name, wanted] = location.hash.slice(1).split("/");
  const modes = name === "target" ? ["grid", "list"] : ["list"];
  act(async () => {
    const { queues } = await get(`queues/${queue}`);
    if (!Object.hasOwn(queues, name)) return enterQueue(queue);
    return enterQueue(name, modes.includes(wanted) ? wanted : "one");
  });
}

function finish() {
  act(async () => {
    const adapting = queue === "target";
    $("finished-title").textContent = adapting ? "Adapting the model…" : "Writing the table…";
    $("outcome").hidden = true;
    $("finished").showModal();
    const { path, command, notes } = await post(`queues/${queue}/finish`).finally(() =>
      $("finished").close(),
    );
    $("finished-title").textContent = adapting ? "The model is ready" : "The corrections are ready";
    $("outcome-what").textContent = adapting ? "It is in" : "All the sources, corrected, are in";
    $("outcome-path").textContent = path;
    $("outcome-notes").textContent = notes;
    $("outcome-next").textContent = adapting ? "To use it:" : "To repeat the run with them:";
    $("outcome-command").textContent = command;
    $("report").hidden = !adapting;
    $("outcome").hidden = false;
    $("finished").showModal();
  });
}

// `way` says how the reply's step came about: "did", "undo" or "redo".
async function show(next, way) {
  view = next;
  if (way) showStep(view.step, way);
  $("run").textContent = view.run;
  document.title = `${view.run}: afield label`;
  for (const [name, { done, total }] of Object.entries(view.queues)) {
    const button = $(`queue-${name}`);
    button.hidden = false;
    button.ariaCurrent = name === queue;
    button.lastElementChild.textContent = `${number(done)} of ${number(total)}`;
  }
  for (const own of ["undo", "redo"]) {
    $(own).disabled = !view[own];
    $(own).title = view[own] ? element("p", {}, ...inWords(view[own])).textContent : "";
  }
  $("finish").disabled = !view.can_finish;
  warn("");
  showProgress(view.progress);
  await redraw();
  ahead = view.upcoming.map((digest) => element("img", { src: imageAddress(digest) }));
}

async function redraw() {
  const lasting = mode === "change" ? change.from : mode;
  if (mode !== document.body.dataset.mode) $("tiles").replaceChildren();
  Object.assign(document.body.dataset, { queue, mode, widget: view.widget });
  history.replaceState(null, "", `#${queue}/${lasting}`);
  for (const part of document.querySelectorAll("[data-in]")) {
    part.hidden = !part.dataset.in.split(" ").includes(mode);
  }
  for (const name of ["one", "grid", "list"]) $(`mode-${name}`).ariaPressed = name === lasting;
  $("mode-grid").hidden = queue !== "target" || Boolean(widget());
  $("skip").disabled = $("new-class").disabled = !MODES[mode].offer;
  classes.clear();
  await MODES[mode].draw();
}

function inWords({ count, first, before, label, skipped }) {
  const images = count === 1 ? named(first.file) : counting(count, "image");
  if (skipped) return ["a skip of ", images];
  if (!label) return ["the removal of ", named(before), " from ", images];
  return [named(label), ...(before ? [" in place of ", named(before)] : []), " for ", images];
}

function showStep(done, way) {
  if (!done) return $("saved").replaceChildren("Nothing was changed.");
  const verb = { did: "Saved ", undo: "Took back ", redo: "Saved again " }[way];
  const parts = [thumbnail(done.first.image), element("span", {}, verb, ...inWords(done))];
  if (way !== "undo" && done.count === 1 && done.label) {
    const onclick = () => change.open(done.first);
    parts.push(element("button", { id: "change", className: "link", onclick }, "Change"));
  }
  $("saved").replaceChildren(...parts);
}

function showProgress(progress) {
  showMeasure(progress);
  showPriors(progress.priors);
  if (progress.problem) warn(progress.problem);
  clearTimeout(polling);
  if (progress.learning) polling = setTimeout(() => get("progress").then(showProgress, () => {}), 250);
}
