// What both pages share: loading the model with a progress bar, and running it from a form.
import { load } from "./plain/web/wgslfuse.js";

export const element = (id) => document.getElementById(id);

const fetchJson = async (url) => (await fetch(url)).json();

// `submit` takes the model and the tokenizer, and gives the status to show when it is done.
export async function start(Tokenizer, submit) {
  const { folders, weights } = await fetchJson("builds.json");
  let model, tokenizer;
  await whileBusy("Loading the model…", async () => {
    const onProgress = ({ loaded, total }) => (element("progress").value = loaded / total);
    tokenizer = new Tokenizer(await fetchJson("tokenizer.json"));
    model = await load(folders, { weights, onProgress });
    element("progress").hidden = true;
    return "Ready.";
  });
  element("go").disabled = !model;
  document.forms[0].onsubmit = (event) => {
    event.preventDefault();
    whileBusy("Working…", () => submit(model, tokenizer));
  };
}

async function whileBusy(status, work) {
  element("go").disabled = true;
  element("status").textContent = status;
  element("status").textContent = await work().catch((error) => `Error: ${error.message}`);
  element("go").disabled = false;
}
