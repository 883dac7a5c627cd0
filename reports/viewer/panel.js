// The panel that shows the details of what is chosen. It never shows those of anything else.

const panel = el("aside.card", { tabindex: 0, "aria-label": "Details" });
let panelRequest = null;

// `draw` may be async. It is not called again while `version` stays the same.
async function showInPanel(name, version, draw) {
  if (panelRequest?.version === version) return;
  const request = { version };
  panelRequest = request;
  panel.setAttribute("aria-busy", true);
  refill(panel, el("p.muted.loading", `Loading ${name}…`));

  let content;
  try {
    content = await draw();
  } catch (error) {
    request.version = null;
    const tryAgain = () => showInPanel(name, version, draw);
    content = [notice(error.message), el("button.plain.again", { onclick: tryAgain }, "Try again")];
  }
  if (panelRequest !== request) return;
  refill(panel, el("article", content));
  panel.removeAttribute("aria-busy");
  panel.scrollTop = 0;
}

// Reads one of the items that an exported page holds in compressed packs.
async function unpack(shelf, position) {
  const size = Number(document.getElementById(`pack-${shelf}-0`).dataset.size);
  const packed = atob(document.getElementById(`pack-${shelf}-${Math.floor(position / size)}`).textContent);
  const bytes = new Blob([Uint8Array.from(packed, (letter) => letter.charCodeAt(0))]);
  const items = await new Response(bytes.stream().pipeThrough(new DecompressionStream("gzip"))).json();
  return items[position % size];
}
