// Many images side by side, for the grid and for the list. The arrow keys move among them.
"use strict";

class Tiles {
  #box = $("tiles");

  get all() {
    return [...this.#box.children];
  }

  get focused() {
    return this.#box.contains(document.activeElement) ? document.activeElement : null;
  }

  // `dress` completes the tile of each offer. A tile that stays keeps its image.
  show(offers, dress, note) {
    const old = new Map(this.all.map((tile) => [tile.dataset.image, tile.querySelector("img")]));
    const tiles = offers.map((offer) => {
      const image = old.get(offer.image) ?? thumbnail(offer.image, "tile");
      const title = `${offer.folder}/${offer.file}`;
      const tile = element("button", { className: "tile", title }, image);
      tile.dataset.image = offer.image;
      dress(tile, offer);
      return tile;
    });
    this.#box.replaceChildren(...tiles);
    $("no-tiles").replaceChildren(...(offers.length ? [] : note));
  }

  // On that image if it is there, and else on the first.
  focus(digest) {
    const tile = this.all.find((own) => own.dataset.image === digest);
    if (!tile) $("scroller").scrollTop = 0;
    (tile ?? this.all[0])?.focus();
  }

  move([across, down]) {
    const tiles = this.all;
    const columns = tiles.filter((tile) => tile.offsetTop === tiles[0].offsetTop).length;
    const place = this.focused ? tiles.indexOf(this.focused) + across + down * columns : 0;
    tiles[clamp(place, 0, tiles.length - 1)]?.focus();
  }
}
