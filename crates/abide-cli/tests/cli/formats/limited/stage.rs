//! A binary with its store, and stand-ins for all that it talks to.

use std::{
    fs,
    path::{Path, PathBuf},
};

use rusqlite::Connection;
use serde_json::{Value, json};

use super::{client::Client, model};
use crate::{
    formats::agent::Life,
    imessage::mac::{Mac, SCHEMA},
    listening::Listening,
    mcp,
    slack::workspace::{APP_TOKEN, BOT, BOT_TOKEN, Workspace},
    world::{Process, World, until},
};

/// Stored directories must exist on every machine, and no test may own them. Nothing is written to these.
pub(super) const OWN_DIRECTORY: &str = "/usr";
pub(super) const PICKED_DIRECTORY: &str = "/usr/bin";

/// The iMessage chats that are limited by the configuration, and by the operator in Settings.
pub(super) const FAMILY: &str = "+15555550111";
pub(super) const FRIEND: &str = "+15555550122";

pub(super) struct Stage {
    pub(super) world: World,
    pub(super) slack: Workspace,
    pub(super) store: String,
    mac: Mac,
    /// Messages keeps its database open.
    _messages: Connection,
    binary: PathBuf,
    life: Life,
}

impl Stage {
    pub(super) async fn new(binary: &Path, life: Life) -> Self {
        let world = World::new(move |request| model::respond(request, life)).await;
        world.write("mcp.sh", mcp::SERVER);
        fs::create_dir(world.path("far")).unwrap();
        let mac = Mac::new(&world.path(""), SCHEMA);
        let messages = mac.db();
        messages.execute_batch("SELECT 1 FROM message").unwrap();
        let (slack, store) = (Workspace::start().await, String::new());
        let stage = Self { world, slack, store, mac, _messages: messages, binary: binary.into(), life };
        stage.configure("");
        stage
    }

    /// Every configuration has the models and the environment, and no limit that `more` does not set.
    pub(super) fn configure(&self, more: &str) {
        let (command, far) = (json!([self.binary, "env", "serve"]), json!(self.world.path("far")));
        let end = format!(
            "models.large.price = {{ input = 1000, output = 0 }}\n\
             [environments.far]\ncommand = {command}\ncwd = {far}\n{more}"
        );
        self.world.configure("time_zone = \"UTC\"", &end);
    }

    pub(super) fn mcp_section(&self) -> String {
        format!("[mcp.desk]\ncommand = {}\nstartup_wait = \"40s\"\n", json!(["sh", self.world.path("mcp.sh")]))
    }

    /// They limit the family's chat and the channel `CTEAM`, and no other.
    pub(super) fn channel_sections(&self) -> String {
        let (osascript, api_url) = (self.mac.path("osascript"), self.slack.api_url());
        format!(
            r#"
            [imessage]
            osascript = {osascript:?}
            burst_window = "0s"
            allow = ["{FAMILY}", "{FRIEND}"]
            [imessage.chats."{FAMILY}"]
            tools = ["read", "bash"]
            instructions = "You help a family."
            cwd = "{PICKED_DIRECTORY}"

            [slack]
            api_url = "{api_url}"
            allow = ["CTEAM", "COPS", "COFF", "UADA"]
            operators = ["UROOT"]
            [slack.chats.CTEAM]
            tools = ["read", "bash"]
            instructions = "You help a team."
            cwd = "{PICKED_DIRECTORY}"
            [slack.chats.CTEAM.threads]
            tools = ["read"]
            "#
        )
    }

    pub(super) fn start(&self, args: &[&str]) -> Process {
        let mut command = self.world.program(self.binary.to_str().unwrap());
        command.envs([("SLACK_APP_TOKEN", APP_TOKEN), ("SLACK_BOT_TOKEN", BOT_TOKEN), ("ABIDE_STORE", &self.store)]);
        // In the second life it starts elsewhere, so that only the store can lead a call there.
        if self.life == Life::First {
            command.current_dir(OWN_DIRECTORY);
        }
        Process::start(command.args(args))
    }

    /// Gives the server, and the operator's client of it.
    pub(super) async fn serve(&self) -> (Listening, Client) {
        let server = Listening::of(&self.world, self.start(&["serve", "--listen", "127.0.0.1:0"])).await;
        let client = Client::new(&server.address, &server.token);
        (server, client)
    }

    /// Waits until both channels listen. iMessage ignores what came before its first look.
    pub(super) async fn until_listening(&self, operator: &Client, since: i64) {
        let listens = |health: &&Value| health["healthy"] == true && health["checked_at"].as_i64() >= Some(since);
        until("the channels", async || operator.list("channels").await.iter().filter(listens).count() == 2).await;
    }

    pub(super) fn now(&self) -> i64 {
        self.mac.now()
    }

    pub(super) fn text_from(&self, number: &str, text: &str) {
        self.mac.says(&format!("any;-;{number}"), text).arrives();
    }

    /// Mentions the app in a channel, or in the thread under a message.
    pub(super) async fn mention(&self, channel: &str, text: &str, under: Option<&Value>) -> Value {
        self.slack.say(channel, "UADA", &format!("<@{BOT}> {text}"), under).await
    }
}

pub(super) fn thread_under(message: &Value) -> String {
    format!("slack:{}/{}", message["channel"].as_str().unwrap(), message["ts"].as_str().unwrap())
}
