// Draws before, after and removed from the CT numbers in the page. pictures.py packs them.
"use strict";
(async () => {
  const byId = (id) => document.getElementById(id);
  const { rows, columns, offset, step, spread, slices } = JSON.parse(byId("pixels").textContent);
  const viewer = document.querySelector(".viewer");
  const names = ["before", "after", "removed"];
  const count = rows * columns;

  async function unpack(text) {
    const packed = new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))]);
    const stream = packed.stream().pipeThrough(new DecompressionStream("deflate"));
    const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
    const words = new Int16Array(2 * count).map((_, i) => bytes[i] | (bytes[2 * count + i] << 8));
    return (i) => words[i] - offset;
  }
  const stored = await Promise.all(slices.map((slice) => unpack(slice.data)));

  // One function from a pixel's index to its CT number, for each picture.
  function pictures() {
    const before = stored[byId("slice").value];
    const scale = byId("strength").value * step;
    const removed = (i) => scale * before(count + i);
    return { before, after: (i) => before(i) - removed(i), removed };
  }

  function draw() {
    const chosen = byId("window").value.split(",").map(Number);
    const values = pictures();
    for (const name of names) {
      const [level, width] = name === "removed" ? [0, 2 * spread] : chosen;
      const image = new ImageData(columns, rows);
      const { data } = image, value = values[name];
      for (let i = 0; i < count; i++) {
        data[4 * i] = data[4 * i + 1] = data[4 * i + 2] = 255 * ((value(i) - level) / width + 0.5);
        data[4 * i + 3] = 255;
      }
      byId(name).getContext("2d").putImageData(image, 0, 0);
    }
    byId("strength-value").value = Number(byId("strength").value).toFixed(2);
    byId("slice-value").value = slices[byId("slice").value].number;
  }

  function place(event) {
    const box = event.target.getBoundingClientRect();
    const share = (distance, length) => Math.min(Math.max(distance / length, 0), 0.9999);
    return [share(event.clientX - box.left, box.width), share(event.clientY - box.top, box.height)];
  }

  for (const id of ["strength", "slice"]) byId(id).addEventListener("input", draw);
  byId("window").addEventListener("change", draw);
  for (const canvas of names.map(byId)) {
    canvas.addEventListener("click", (event) => {
      viewer.style.setProperty("--focus", place(event).map((share) => `${100 * share}%`).join(" "));
      viewer.classList.toggle("magnified");
    });
    canvas.addEventListener("pointermove", (event) => {
      const [x, y] = place(event);
      const index = Math.floor(y * rows) * columns + Math.floor(x * columns);
      const values = pictures();
      for (const name of names) byId(`${name}-value`).value = `${Math.round(values[name](index))} HU`;
    });
  }
  draw();
  viewer.classList.add("ready");
})();
