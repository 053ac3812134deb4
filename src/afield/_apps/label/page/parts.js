// Small pieces that the page is built of. Users' text only ever enters it as text.
"use strict";

const $ = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const named = (text) => element("bdi", {}, text);
const keyCap = (text) => element("kbd", {}, text);
const number = (count) => count.toLocaleString("en");
const counting = (count, thing) => `${number(count)} ${thing}${count === 1 ? "" : "s"}`;
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

// The value of the button that closed the dialog, or "".
function choice(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

// `answers` holds each button's content by its value. Enter takes the first.
function question(title, text, answers) {
  const dialog = $("question");
  dialog.querySelector("h2").replaceChildren(...title);
  dialog.querySelector("p").replaceChildren(...text);
  dialog.querySelector("menu").replaceChildren(
    ...Object.entries(answers).map(([value, content], place) =>
      element("button", { value, className: place ? "" : "primary" }, ...content),
    ),
  );
  return choice(dialog);
}
