import { QueryClient } from "@tanstack/react-query";
import createFetchClient from "openapi-fetch";
import createQueryClient from "openapi-react-query";
import type { components, paths } from "./schema";
import { stored } from "./store";

export type Schemas = components["schemas"];

/** The half of this device's secret that is not its cookie. It is empty while signed out. */
export const deviceKey = stored("key", "");

/** A refusal by the API. Its message is a sentence for people. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** Makes a request as this device, and throws an ApiError unless it succeeds. */
export async function request(input: Request | string, init?: RequestInit): Promise<Response> {
  const outgoing = new Request(input, init);
  const key = deviceKey.get();
  outgoing.headers.set("Chela-Key", key);
  const response = await fetch(outgoing);
  if (response.ok) return response;
  if (response.status === 401 && key === deviceKey.get()) deviceKey.set("");
  const problem: Schemas["ErrorModel"] = await response.json().catch(() => ({}));
  const details = (problem.errors ?? []).map((e) => `${e.location?.replace(/^body\./, "")}: ${e.message}`);
  throw new ApiError(response.status, details.join("; ") || problem.detail || `HTTP ${response.status}`);
}

/** Whether the same request may succeed later: the server was not reached, or is on its way down or up. */
export const passing = (error: unknown) => !(error instanceof ApiError) || [502, 503, 504].includes(error.status);

export const http = createFetchClient<paths>({ fetch: request });
export const api = createQueryClient(http);

/** The body of a call of `http`, which has thrown if there is none. */
export const body = async <T>(call: Promise<{ data?: T }>) => (await call).data as T;

export const queries = new QueryClient({
  defaultOptions: {
    queries: { retry: (count, error) => count < 2 && passing(error), networkMode: "always" },
    mutations: { networkMode: "always" },
  },
});

/** Options for a query whose answer changes by itself. It is asked again only while the page is in view. */
export const live = { refetchInterval: 4000 } as const;

/** Who is signed in, as this browser last knew, so that the app opens while Chela is out of reach. */
export const me = stored<Schemas["Me"]>("me", { id: "", name: "", role: "guest", agents: [] });

export const roles = ["guest", "member", "admin", "owner"] as const;
export type Role = (typeof roles)[number];

export const atLeast = (role: Role) => roles.indexOf(me.get().role) >= roles.indexOf(role);

export const isMe = (id?: string) => id === me.get().id;
