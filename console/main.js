// Signs in, then shows the page that the address names and keeps it up to date.

import { get, session } from "./lib/api.js";
import { morph } from "./lib/dom.js";
import { Live } from "./lib/live.js";
import { failure, page } from "./lib/parts.js";
import { signInForm } from "./pages/sign-in.js";
import { resolve } from "./routes.js";
import { Shell } from "./shell.js";

const app = document.getElementById("app");

async function start() {
  try {
    if (await signIn()) return run(await get("me"));
    app.replaceChildren(signInForm());
  } catch (error) {
    app.replaceChildren(signInForm(error));
  }
  addEventListener("hashchange", () => location.reload());
}

/** A link's code is in the fragment, which browsers send to no server, and is taken out of the history at once. */
function signIn() {
  const { code, namespace } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (!code) return session.resume();
  history.replaceState(null, "", namespace ? `/#/${namespace}` : "/");
  return session.open({ code });
}

function run(me) {
  const shell = new Shell(me);
  let latest = 0;
  let asked = 0;
  let isShown = false;

  async function show({ isUpdate }) {
    const route = resolve(location.hash, me);
    shell.countProblems();
    if (isUpdate && Date.now() - asked < route.rest) return;
    asked = Date.now();
    const turn = ++latest;
    const content = await route.render().catch((error) => {
      // What is on the screen is better than nothing while the daemon restarts. The frame says that it is stale.
      if (isUpdate && isShown && error.isPassing) return undefined;
      return page("This page cannot be shown", undefined, undefined, failure(error));
    });
    if (turn !== latest || !content) return;
    if (isShown) return morph(shell.main.firstChild, content);
    shell.present(content);
    isShown = true;
  }

  function navigate() {
    if (location.hash.startsWith("#code=")) return location.reload();
    isShown = false;
    shell.point(resolve(location.hash, me));
    return show({ isUpdate: false });
  }

  const live = new Live(() => show({ isUpdate: true }), (isLive) => shell.setLive(isLive));
  addEventListener("hashchange", navigate);
  addEventListener("changed", () => {
    // Even a page that is otherwise left alone shows what was just done on it.
    asked = -Infinity;
    live.refresh();
  });
  addEventListener("signedout", () => location.reload());
  app.replaceChildren(shell.element);
  navigate();
}

start();
