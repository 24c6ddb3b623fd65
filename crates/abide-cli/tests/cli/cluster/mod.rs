//! Three servers on one PostgreSQL store, with clients that keep them busy. Effects are lines in a file.
//!
//! An input ends in a word and a job's id. `say` is just answered. The rest make one shell call, not safe to repeat:
//! `work` is short, `hold` lasts until [`Cluster::release`], and `stall` is `work` whose first model request does.

mod balancer;
mod database;
mod postgres_channels;
mod postgres_commands;
mod postgres_failures;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, atomic::Ordering::SeqCst},
    time::{Duration, Instant},
};

use abide::models::testing::{ChatRequest, Gate, Script};
use serde_json::json;
use tokio::task::JoinSet;

use self::balancer::{Balancer, Job, TOKEN};
use crate::{
    slack::workspace::{APP_TOKEN, BOT_TOKEN},
    world::{Process, World, bash, until},
};

/// Long enough that a busy machine loses none by accident.
const SHORT_LEASE: Duration = Duration::from_secs(6);
const CLIENTS: usize = 3;

/// How often the model has been asked about each `stall` job.
type Stalled = Mutex<BTreeMap<String, usize>>;

/// The URL of an empty store in the cluster that `scripts/postgres run` provides.
pub(crate) fn new_store() -> String {
    let cluster = std::env::var("ABIDE_POSTGRES").expect("run this test under scripts/postgres");
    format!("{cluster}&schema=test_{:x}", fastrand::u64(..))
}

struct Cluster {
    nodes: [Option<Process>; 3],
    balancer: Arc<Balancer>,
    clients: JoinSet<()>,
    store: String,
    stalled: Arc<Stalled>,
    gate: Gate,
    world: World,
}

fn respond(request: &ChatRequest, stalled: &Stalled, gate: &Gate) -> Script {
    if request.last_role() == "tool" {
        let was_interrupted = request.last_text().contains("The call was interrupted");
        return Script::new().text(if was_interrupted { "unknown" } else { "done" });
    }
    let input = request.texts("user").pop().unwrap();
    let mut words = input.split_whitespace().rev();
    let (id, word) = (words.next().unwrap(), words.next().unwrap());
    if word == "say" {
        return Script::new().text(id);
    }
    let middle =
        if word == "hold" { "echo $$ > held; until [ -e released ]; do sleep 0.05; done" } else { "sleep 0.1" };
    let command = format!("echo {id} start $NODE >> effects; {middle}; echo {id} end $NODE >> effects");
    if word == "stall" && *stalled.lock().unwrap().entry(id.into()).and_modify(|n| *n += 1).or_insert(1) == 1 {
        return Script::new().text("Thinking it over").pause(gate).call("bash", json!({ "command": command }));
    }
    bash(&command)
}

impl Cluster {
    /// Starts three nodes at once on an empty store, and the clients.
    async fn start(store: &str, lease: Duration) -> Self {
        let (stalled, gate) = (Arc::<Mutex<_>>::default(), Gate::new());
        let script = (stalled.clone(), gate.clone());
        let world = World::new(move |request| respond(request, &script.0, &script.1)).await;
        let balancer = Arc::new(Balancer::new());
        let store = format!("{store}&lease={}", lease.as_secs());
        let nodes = Default::default();
        let mut cluster = Self { nodes, balancer, clients: JoinSet::new(), store, stalled, gate, world };
        let processes = [0, 1, 2].map(|node| cluster.launch(node));
        for (node, process) in processes.into_iter().enumerate() {
            cluster.admit(node, process).await;
        }
        for client in 0..CLIENTS {
            let balancer = cluster.balancer.clone();
            cluster.clients.spawn(async move {
                for number in (0..).take_while(|_| !balancer.stops_clients.load(SeqCst)) {
                    // Conversations stay short, so that a run costs no more late in a test.
                    let (conversation, id) = (format!("client{client}-{}", number / 5), format!("{client}-{number}"));
                    balancer.answer(&balancer.submit(None, &conversation, "work", &id).await).await;
                    balancer.answered.fetch_add(1, SeqCst);
                }
            });
        }
        cluster.goes_on().await;
        cluster
    }

    /// Each has a home of its own, as on a machine of its own.
    fn launch(&self, node: usize) -> Process {
        let mut command = self.world.command(&["serve", "--listen", "127.0.0.1:0"]);
        command.env("ABIDE_HOME", self.world.path(&format!("home{node}")));
        command.envs([("SLACK_APP_TOKEN", APP_TOKEN), ("SLACK_BOT_TOKEN", BOT_TOKEN)]);
        command.env("ABIDE_CONFIG", self.world.path("home/config.toml"));
        Process::start(command.envs([
            ("ABIDE_STORE", &*self.store),
            ("ABIDE_TOKEN", TOKEN),
            ("NODE", &node.to_string()),
        ]))
    }

    async fn admit(&mut self, node: usize, process: Process) {
        let said = process.says("Sign in").await;
        let address = said.split_once("Listening on ").unwrap().1.split_once(". ").unwrap().0;
        self.balancer.addresses.lock().unwrap()[node] = address.into();
        self.nodes[node] = Some(process);
    }

    fn node(&self, node: usize) -> &Process {
        self.nodes[node].as_ref().unwrap()
    }

    /// Waits until the clients have had some more answers.
    async fn goes_on(&self) {
        let enough = self.balancer.answered.load(SeqCst) + CLIENTS;
        until("more answers", async || self.balancer.answered.load(SeqCst) >= enough).await;
    }

    /// Has this node start a `hold` or `stall` job in a new conversation, and waits until that is stuck.
    async fn pin(&self, node: usize, word: &str, id: &str) -> Job {
        let job = self.balancer.submit(Some(node), id, word, id).await;
        until(id, async || self.stalled.lock().unwrap().contains_key(id) || !self.nodes_at(id, "start").is_empty())
            .await;
        job
    }

    fn release(&self) {
        self.gate.release();
        self.world.write("work/released", "");
    }

    /// The nodes on which a job's call has come to its `start` or `end`, once for each time.
    fn nodes_at(&self, id: &str, point: &str) -> Vec<usize> {
        let (effects, prefix) = (self.world.read("work/effects"), format!("{id} {point} "));
        effects.lines().filter_map(|line| line.strip_prefix(&prefix)?.parse().ok()).collect()
    }

    /// How long it has been, since `start`, when the model is asked about each of these stalled jobs again.
    async fn time_until_taken_over(&self, jobs: &[Job], start: Instant) -> Duration {
        until("a takeover", async || jobs.iter().all(|job| self.stalled.lock().unwrap()[&job.id] > 1)).await;
        start.elapsed()
    }

    /// Stops the clients, and checks that each acknowledged input is in its transcript once, was answered, and had its
    /// effect once, or at most once if the model was told that it is unknown. Gives the ids of the latter.
    async fn audit(mut self) -> Vec<String> {
        self.goes_on().await;
        self.balancer.stops_clients.store(true, SeqCst);
        std::mem::take(&mut self.clients).join_all().await;
        let (jobs, mut unknown) = (self.balancer.acknowledged.lock().unwrap().clone(), Vec::new());
        for conversation in jobs.iter().map(|job| &job.conversation).collect::<BTreeSet<_>>() {
            let own: Vec<_> = jobs.iter().filter(|job| job.conversation == *conversation).collect();
            self.balancer.answer(own[own.len() - 1]).await;
            let entries = self.balancer.entries(conversation).await;
            let texts = entries.iter().map(|entry| (entry["kind"].as_str().unwrap(), entry["text"].as_str().unwrap()));
            let inputs = texts.clone().filter(|(kind, _)| *kind == "user").map(|(_, text)| text.rsplit(' ').next());
            assert!(inputs.eq(own.iter().map(|job| Some(&*job.id))), "{own:?} are not the inputs of {entries:?}");
            let answers: Vec<_> = texts.filter(|entry| matches!(entry, ("assistant", "done" | "unknown"))).collect();
            assert_eq!(answers.len(), own.len(), "{entries:?}");

            for (job, (_, answer)) in own.into_iter().zip(answers) {
                let counts = ["start", "end"].map(|point| self.nodes_at(&job.id, point).len());
                assert!(counts == [1, 1] || (answer == "unknown" && counts <= [1, 0]), "{job:?} {answer} {counts:?}");
                unknown.extend((answer == "unknown").then(|| job.id.clone()));
            }
        }
        unknown
    }
}
