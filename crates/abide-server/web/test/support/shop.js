// A service in the world outside, and the script whose tool orders from it. An order cannot be taken back.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

export class Shop {
  orders = [];
  #stall;
  #server = createServer(async (request, response) => {
    const item = await text(request);
    if (request.url === "/order") this.orders.push(item);
    if (request.url !== this.#stall?.path) return response.end();
    this.#stall.reached();
    this.#stall = undefined;
  });

  /** Gives the script. */
  async listen() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    const url = `http://127.0.0.1:${this.#server.address().port}`;
    return `export default {
      tools: [{
        name: "order",
        description: "Order something from the shop",
        parameters: { type: "object", properties: { item: { type: "string" } }, required: ["item"] },
        async execute({ item }) {
          await fetch("${url}/stock");
          await fetch("${url}/order", { method: "POST", body: item });
          return "ordered";
        },
      }],
    };`;
  }

  /** Leaves the next request for this path without a reply, and resolves once it has come. */
  stall = (path) => new Promise((reached) => (this.#stall = { path, reached }));

  close() {
    this.#server.close().closeAllConnections();
  }
}
