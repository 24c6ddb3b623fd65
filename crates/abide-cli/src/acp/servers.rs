//! The MCP servers that the editor gives one conversation. They live in this process alone, and nothing stores them.

use std::{path::Path, time::Duration};

use abide::{
    record::TreeId,
    tools::mcp::{Mcp, Server},
};
use agent_client_protocol::v1::schema::{McpServer, McpServerHttp, McpServerStdio};
use anyhow::Result;

use crate::{exit::misuse, session::Session};

/// A server's name may have 24 bytes, and this leaves room for a number.
const NAME_BYTES: usize = 20;

/// No list of their tools is stored, so a run that began before they answered would lack them.
const STARTUP_WAIT: Duration = Duration::from_secs(20);

pub(super) struct Servers {
    given: Vec<McpServer>,
    mcp: Mcp,
}

/// Servers that have been checked, and not started.
pub(super) struct Plan {
    given: Vec<McpServer>,
    servers: Vec<Server>,
}

impl Plan {
    pub(super) fn check(session: &Session, given: Vec<McpServer>, cwd: &Path) -> Result<Self> {
        // A configured server keeps its name, so that nothing which was allowed for its tools passes to others.
        let extensions = session.harness.extensions();
        let mut taken = Vec::from_iter(extensions.iter().filter_map(|it| it.strip_prefix("mcp.")).map(String::from));
        let mut servers = Vec::new();
        for server in &given {
            let (label, server) = match server {
                McpServer::Stdio(it) => (&it.name, stdio(session, &free_name(&it.name, &mut taken), it, cwd)),
                McpServer::Http(it) => (&it.name, http(&free_name(&it.name, &mut taken), it)),
                _ => return Err(misuse("an MCP server must speak stdio or streamable HTTP, and not SSE")),
            };
            let server = server.map_err(|why| misuse(format_args!("the MCP server {label:?}: {why}")))?;
            servers.push(server.startup_wait(STARTUP_WAIT));
        }
        Ok(Self { given, servers })
    }

    /// Starts them in place of the `old` ones. If those are the same they stay, and calls under way go on.
    pub(super) async fn start(self, session: &Session, tree: TreeId, old: Option<Servers>) -> Result<Servers> {
        match old {
            Some(old) if old.given == self.given => return Ok(old),
            Some(old) => old.close().await,
            None => {}
        }
        let mcp = Mcp::start(&session.harness, self.servers.into_iter().map(|server| server.only_in(tree))).await?;
        Ok(Servers { given: self.given, mcp })
    }
}

impl Servers {
    pub(super) async fn close(&self) {
        self.mcp.close().await;
    }
}

/// A name that can be part of a tool's: `My Server` becomes `My_Server`, and a second one `My_Server_2`.
fn free_name(label: &str, taken: &mut Vec<String>) -> String {
    let words = label.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-');
    let mut plain = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
    plain.truncate(NAME_BYTES);
    let plain = if plain.is_empty() { "editor" } else { plain.trim_end_matches('_') };
    let mut name = plain.to_owned();
    let mut number = 1;
    while taken.contains(&name) {
        number += 1;
        name = format!("{plain}_{number}");
    }
    taken.push(name.clone());
    name
}

fn stdio(session: &Session, name: &str, given: &McpServerStdio, cwd: &Path) -> Result<Server> {
    let words = [given.command.to_string_lossy().into_owned()].into_iter().chain(given.args.iter().cloned());
    let program = session.setup.local().program(words).cwd(cwd);
    let program = given.env.iter().fold(program, |program, variable| program.env(&variable.name, &variable.value));
    // The protocol does not say which values are secret. A path is not, and results that name it must stay usable.
    let is_path = |value: &str| value.starts_with('/') && Path::new(value).exists();
    let secrets = given.env.iter().map(|variable| &*variable.value).filter(|value| !is_path(value));
    Ok(secrets.fold(Server::stdio(name, program)?, Server::conceal))
}

fn http(name: &str, given: &McpServerHttp) -> Result<Server> {
    let mut server = Server::http(name, &given.url)?;
    for header in &given.headers {
        // A server may repeat a token without the `Bearer` before it.
        let token = header.value.split_whitespace().next_back().unwrap_or_default();
        server = server.header(&header.name, &header.value)?.conceal(&header.value).conceal(token);
    }
    let url = reqwest::Url::parse(&given.url)?;
    server = url.query_pairs().fold(server, |server, (_, value)| server.conceal(&value));
    Ok(url.password().into_iter().fold(server, Server::conceal))
}
