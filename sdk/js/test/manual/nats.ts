import { connect } from "@nats-io/transport-node";
import { Unloop } from "unloop";

export const nats = await connect({ servers: process.env.NATS_URL });
export const unloop = new Unloop({ agent: "support", nats });
