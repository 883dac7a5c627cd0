// pass@k and pass^k against k.

function drawPlot({ overall, passAtK, passHatK }) {
  const last = passAtK.length;
  const x = (k) => 36 + (474 * (k - 1)) / (last - 1);
  const y = (share) => 100 - 90 * share;
  const points = (values) => values.map((value, index) => `${x(index + 1)},${y(value)}`);

  function drawCurve(kind, name, values, labelOffset) {
    const drawPoint = (value, index) => {
      const title = el("title", `${name}${index + 1} = ${figure(value, 3)}`);
      return el("circle", { cx: x(index + 1), cy: y(value), r: last > 30 ? 1.5 : 3 }, title);
    };
    const label = el("text", { x: x(last) + 9, y: y(values.at(-1)) + labelOffset }, figure(values.at(-1)));
    return el(`g.${kind}`, el("polyline", { points: points(values).join(" ") }), values.map(drawPoint), label);
  }

  const drawRule = (share) => [
    el("line", { x1: x(1), x2: x(last), y1: y(share), y2: y(share) }),
    el("text.axis", { x: 14, y: y(share) + 4 }, `${share}`),
  ];
  const ticks = passAtK.map((_, index) => index + 1).filter((k) => k === 1 || k % Math.ceil(last / 10) === 0);
  const plot = el(
    "svg.plot",
    { viewBox: "0 0 550 122", role: "img", "aria-label": "pass@k and pass^k against k" },
    [0, 0.5, 1].map(drawRule),
    ticks.map((k) => el("text.axis", { x: x(k), y: 119 }, `${k}`)),
    el("polygon", { points: [...points(passAtK), ...points(passHatK).reverse()].join(" ") }),
    drawCurve("any", "pass@", passAtK, -1),
    drawCurve("all", "pass^", passHatK, 10),
  );
  const title = el(
    "div.title",
    el("h3", "Reliability over k attempts", overall.unscored > 0 && ", at least"),
    el("span.curve-name.any", "pass@k: any passes"),
    el("span.curve-name.all", "pass^k: all pass"),
  );
  return el("div.card", title, plot);
}
