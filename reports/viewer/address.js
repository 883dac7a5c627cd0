// The address holds what is chosen and how the list is filtered: #TASK/ATTEMPT?find=bolt

function readAddress() {
  const [path, query] = location.hash.slice(1).split("?");
  return {
    choice: path.split("/").filter(Boolean).map(decodePart),
    filters: Object.fromEntries(new URLSearchParams(query)),
  };
}

function decodePart(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // Somebody typed a lone percent sign.
  }
}

const joinParts = (parts) => parts.map(encodeURIComponent).join("/");

function hashOf({ choice, filters }) {
  const query = new URLSearchParams(Object.entries(filters).filter(([, value]) => value)).toString();
  return `#${joinParts(choice)}${query && "?"}${query}`;
}

// A walk with the arrow keys is one step of the history, so that Back need not retrace it.
function pushAddress(address, { isWalk = false } = {}) {
  const hash = hashOf(address);
  if (hash === location.hash) return;
  if (isWalk && history.state?.isWalk) history.replaceState({ isWalk }, "", hash);
  else history.pushState({ isWalk }, "", hash);
}

const replaceAddress = (address) => history.replaceState(history.state, "", hashOf(address));
