import { once } from "node:events";
import { type RequestListener, createServer } from "node:http";
import type { AddressInfo } from "node:net";

/** Serves on loopback for as long as the tests last, in place of a detector that is out of order. */
export async function serving(listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1").unref();
  server.on("connection", (socket) => socket.unref());
  await once(server, "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Holds its port, which another test could otherwise take, and hangs up on every request. */
export function unreachable(): Promise<string> {
  return serving((request) => request.socket.destroy());
}
