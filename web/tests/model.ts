import { once } from "node:events";
import { createServer } from "node:http";

export const modelKey = "sk-stand-in-0123456789";

/**
 * A chat completions server. It plays the replies in `script`, each a text or { text, thinking, call: [name, args], hold, status },
 * and echoes the last line once they run out. `hold` is a promise, after which `more` ends the text; `last` is one that keeps the stream open after that.
 * `aside`, if set, answers side work by its system prompt.
 */
export async function startModel() {
  const model = { script: [], requests: [], url: "", close: () => {} };
  const server = createServer(async (request, response) => {
    const refuse = (status, message) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify({ error: { message } }));
    if (request.headers.authorization !== `Bearer ${modelKey}`) return refuse(401, "Incorrect API key provided.");
    if (request.url === "/v1/models") return response.end(JSON.stringify({ data: [{ id: "stand-in" }] }));
    if (request.url !== "/v1/chat/completions") return refuse(404, "Invalid URL");
    const body = JSON.parse(Buffer.concat(await request.toArray()).toString());
    const isTurn = body.tools?.some((tool) => tool.function.name === "read_file");
    const { content } = body.messages.at(-1);
    const said = typeof content === "string" ? content : content.map((part) => part.text ?? "").join("");
    if (isTurn) model.requests.push(body);
    const next = isTurn
      ? (model.script.shift() ?? `You said: ${said.split("\n").at(-1)}`)
      : (model.aside?.(String(body.messages[0].content)) ?? "OK");
    const reply = typeof next === "string" ? { text: next } : next;
    if (reply.status) return refuse(reply.status, "The stand-in refuses.");
    response.writeHead(200, { "content-type": "text/event-stream" });
    const send = (delta, finish_reason = null, usage = undefined) =>
      response.write(`data: ${JSON.stringify({ choices: [{ delta, finish_reason }], usage })}\n\n`);
    if (reply.thinking) send({ reasoning_content: reply.thinking });
    for (const piece of reply.text?.match(/.{1,40}/gsu) ?? []) send({ content: piece });
    await reply.hold;
    if (reply.more) send({ content: reply.more });
    await reply.last;
    const [name, args] = reply.call ?? [];
    if (name) send({ tool_calls: [{ index: 0, id: `call_${model.requests.length}`, function: { name, arguments: JSON.stringify(args) } }] });
    const input = Math.round(JSON.stringify(body).length / 4);
    send({}, name ? "tool_calls" : "stop", {
      prompt_tokens: input,
      completion_tokens: 40,
      prompt_tokens_details: { cached_tokens: Math.round(input * 0.8) },
    });
    response.end("data: [DONE]\n\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  model.url = `http://127.0.0.1:${server.address().port}/v1`;
  model.close = () => server.close().closeAllConnections();
  return model;
}
