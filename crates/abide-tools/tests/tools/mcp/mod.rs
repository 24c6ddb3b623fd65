//! The MCP client, against a stand-in and against the official example server.

mod calls;
mod everything;
mod lists;
mod stand_in;

use abide_tools::mcp::{Mcp, Server};

use crate::agent::Agent;

async fn connect(servers: impl IntoIterator<Item = Server>) -> (Agent, Mcp) {
    let agent = Agent::new(|builder| builder).await;
    let mcp = Mcp::start(&agent.harness, servers).await.unwrap();
    (agent, mcp)
}
