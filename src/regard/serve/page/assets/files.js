// Taking a file, from the chooser or dropped anywhere on the page.

import { $ } from "./elements.js";

/** Calls `take(files)`. Which formats work is the server's to say, so no file is refused here. */
export function acceptFiles(extensions, take) {
  $("formats").textContent = `Files keep their format: ${extensions.join(" ")}`;
  $("file").accept = extensions.join(",");
  $("choose").addEventListener("click", () => $("file").click());
  $("file").addEventListener("change", () => {
    if ($("file").files.length) take([...$("file").files]);
    $("file").value = ""; // or the same file could not be chosen twice
  });

  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return; // Dragged text still drops into the text area.
      event.preventDefault();
      $("desk").classList.toggle("dropping", type === "dragover");
      if (type === "drop" && event.dataTransfer.files.length) take([...event.dataTransfer.files]);
    });
  }
}
