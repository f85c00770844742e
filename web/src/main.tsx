import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { Router } from "wouter";
import { useHashLocation } from "wouter/use-hash-location";
import { App } from "./App";
import { deviceKey, queries } from "./api";
import { start } from "./pages/settings/worker";
import { preferences } from "./preferences";
import "./ui/base.css";
import "./chat/chat.css";
import "./chat/outbox";

// After an upgrade, the files that this page knows of are gone.
addEventListener("vite:preloadError", () => {
  fetch("/healthz").then(
    () => location.reload(),
    () => {},
  );
});

// Whoever comes to this browser next is to find nothing: a reload drops what is in memory.
let signedIn = deviceKey.get() !== "";
deviceKey.subscribe(async () => {
  const left = signedIn && !deviceKey.get();
  signedIn = deviceKey.get() !== "";
  if (!left) return;
  for (const name of Object.keys(localStorage)) if (/^chela\.(?!key$|preferences$)/.test(name)) localStorage.removeItem(name);
  sessionStorage.clear();
  const { theme, language } = preferences.get();
  preferences.set({ theme, language });
  const worker = await navigator.serviceWorker?.getRegistration().catch(() => undefined);
  for (const shown of (await worker?.getNotifications?.()) ?? []) shown.close();
  if (!location.hash.startsWith("#/sign-in/")) location.reload(); // which would spend the link and lose its answer
});

createRoot(document.getElementById("root") as HTMLElement).render(
  <QueryClientProvider client={queries}>
    <Router hook={useHashLocation}>
      <App />
    </Router>
  </QueryClientProvider>,
);

start();

// Browsers heed autofocus only once for a whole document.
new MutationObserver((changes) => {
  for (const node of changes.flatMap((change) => [...change.addedNodes])) {
    if (node instanceof HTMLElement) (node.autofocus ? node : node.querySelector<HTMLElement>("[autofocus]"))?.focus();
  }
}).observe(document.body, { childList: true, subtree: true });
