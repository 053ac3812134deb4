// Talking to the server.
"use strict";

const token = new URLSearchParams(location.search).get("token");
const tab = (sessionStorage.tab ??= Math.random().toString(36).slice(2));

const address = (path, more) => `${path}?${new URLSearchParams({ token, ...more })}`;
const imageAddress = (digest, size = "large") => address(`images/${digest}`, { size });
const thumbnail = (digest, size = "small") =>
  element("img", {
    loading: "lazy",
    alt: "",
    draggable: false,
    src: imageAddress(digest, size),
    onerror: (event) => event.target.remove(),
  });

// The server that made this page is no longer there.
class Gone extends Error {
  constructor(message, advice) {
    super(message);
    this.advice = advice;
  }
}

const get = (path, query) => request(address(path, { tab, ...query }));
const post = (path, body = {}) =>
  request(address(path, { tab }), {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Gone(
      "The server has stopped",
      "Run afield label again, unless you already have, and open the new address that it prints.",
    );
  });
  if (response.status === 403) {
    throw new Gone(
      "This tab is out of date",
      "afield label was started again. Open the new address in its terminal, and close this tab.",
    );
  }
  const content = await response.json().catch(() => ({}));
  if (response.ok || response.status === 409) return content; // which is a question
  const known = typeof content.detail === "string";
  throw new Error(known ? content.detail : "The server failed. Its terminal says why.");
}
