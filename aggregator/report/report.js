// Unpack Plotly, then draw the whole, or the series that the address names.
const views = new Map(JSON.parse(document.getElementById("views").textContent));
const title = document.querySelector("h1").textContent;

async function drawChosen(name) {
  document.getElementById("back").hidden = name === null;
  document.querySelector("h1").textContent = name ?? title;
  const link = (series) => views.has(series) && `#${new URLSearchParams({ series })}`;
  await drawView(document.getElementById("view"), views.get(name), link, name);
}

function named(hash) {
  const name = new URLSearchParams(hash.slice(1)).get("series");
  return views.has(name) ? name : null;
}

async function drawReport() {
  const packed = Uint8Array.from(atob(document.getElementById("plotly").textContent), (c) => c.charCodeAt(0));
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const script = document.createElement("script");
  script.textContent = await new Response(unpacked).text();
  document.head.append(script);
  await drawChosen(named(location.hash));
  addEventListener("hashchange", () => drawChosen(named(location.hash)).then(() => arrive()));
  // In a notebook's frame, a link would load the notebook itself.
  addEventListener("click", (event) => {
    const link = location.protocol === "about:" && event.target.closest("a");
    if (!link) return;
    event.preventDefault();
    drawChosen(named(link.hash)).then(() => arrive());
  });
}

// An open frame holds back the load event, so that whatever prints or photographs the page waits for the figures.
const latch = document.body.appendChild(Object.assign(document.createElement("iframe"), { hidden: true }));
latch.contentDocument?.open();
drawReport().finally(() => {
  latch.contentDocument?.close();
  latch.remove();
});
