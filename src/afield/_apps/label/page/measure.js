// The measured accuracy, how its interval has narrowed, and how far off each guarantee is.
"use strict";

const percent = (share) => `${Math.round(100 * share)}%`;
const between = ({ low, high }) => `between ${percent(low)} and ${percent(high)}`;

function showMeasure({ measured, learning, skipped, worst, guarantee }) {
  $("measure").classList.toggle("learning", learning);
  showAccuracy(measured, skipped, guarantee.length > 0);
  $("skipped").hidden = !skipped;
  $("skipped").textContent = `${number(skipped)} skipped`;
  $("worst").hidden = !(worst?.recall < 1);
  if (worst) {
    const found = `: ${percent(worst.recall)} found, ${between(worst)}`;
    $("worst").replaceChildren("Weakest class ", named(worst.class), found);
  }
  $("guarantee").hidden = !guarantee.length;
  $("guarantee").replaceChildren(...guarantee.map(guaranteeRow));
}

function guaranteeRow({ wish, met, labels, more, review }) {
  const given = counting(labels, "random label");
  const ahead = more === null ? "" : `, and about ${number(more)} more at the least`;
  const state = met ? `guaranteed, from ${given}` : `not guaranteed yet: ${given}${ahead}`;
  const cost = review === null ? "" : ` It sends ${percent(review)} of the images to review.`;
  const text = element("p", {}, element("strong", {}, wish), ` is ${state}.${cost}`);
  const row = element("li", { className: met ? "met" : "" }, text);
  if (met || more !== null) {
    const value = met ? 1 : labels / (labels + more || 1);
    row.append(element("progress", { value, ariaLabel: wish }));
  }
  return row;
}

function showAccuracy(measured, skipped, hasGuarantee) {
  const latest = measured.at(-1);
  $("chart").hidden = measured.length < 2 || Boolean(widget());
  if (!latest) {
    $("accuracy").textContent = "";
    $("interval").textContent = `The ${widget() ? "model" : "accuracy"} is not measured yet.`;
    $("advice").textContent = "The images that are drawn at random measure it.";
    return;
  }
  $("accuracy").textContent = latest.headline ?? `${percent(latest.accuracy)} right`;
  $("interval").textContent = latest.between ?? between(latest);
  const widened = skipped ? " Skipped ones widen it." : "";
  const advice = hasGuarantee ? "" : ` Finish when its ${widget() ? "worse" : "low"} end is good enough.`;
  $("advice").textContent =
    `A 95% interval, from ${counting(latest.images, "random image")}.${widened}${advice}`;

  if (widget()) return;
  const first = measured[0].images;
  const points = (key) =>
    measured.map((own) => {
      const across = (own.images - first) / (latest.images - first || 1);
      return `${100 * across},${100 * (1 - own[key])}`;
    });
  $("band").setAttribute("points", [...points("high"), ...points("low").reverse()].join(" "));
  $("curve").setAttribute("points", points("accuracy").join(" "));
}
