// Asking roughly how common each class is at the site.
"use strict";

const MOST_SHOWN = 2;
const asPercent = (share) => Number((100 * share).toPrecision(6));

function showPriors(priors) {
  $("priors").hidden = !priors;
  if (!priors) return;
  const given = Object.entries(priors.given);
  const shown = given.slice(0, MOST_SHOWN).flatMap(([name, share], place) => [
    place ? ", " : "",
    named(name),
    ` ${asPercent(share)}%`,
  ]);
  $("priors").classList.toggle("wanted", priors.wanted);
  $("priors-text").replaceChildren(
    ...(given.length ? ["Expecting ", ...shown, given.length > MOST_SHOWN ? " and more." : "."] : []),
    priors.wanted ? "Is most of this site one class? The model cannot tell." : "",
  );
  $("set-priors").textContent = given.length ? "Change" : "Give rough proportions";
  $("set-priors").onclick = () => act(() => askPriors(priors.classes, new Map(given)));
}

async function askPriors(names, given) {
  const inputs = names.map((name) =>
    element("input", {
      inputMode: "decimal", // a field for numbers would drop a decimal comma
      pattern: " *\\d*[.,]?\\d+ *%? *",
      value: given.has(name) ? asPercent(given.get(name)) : "",
    }),
  );
  $("shares").replaceChildren(
    ...names.map((name, place) => element("label", {}, named(name), inputs[place], "%")),
  );
  $("shares-problem").textContent = "";
  while (await choice($("proportions"))) {
    const typed = names.map((name, place) => [name, parseFloat(inputs[place].value.replace(",", ".")) / 100]);
    const shares = Object.fromEntries(typed.filter(([, share]) => !Number.isNaN(share)));
    try {
      await post("priors", { shares });
      return show(await get(`queues/${queue}`));
    } catch (error) {
      if (error instanceof Gone) throw error;
      $("shares-problem").textContent = error.message;
    }
  }
}
