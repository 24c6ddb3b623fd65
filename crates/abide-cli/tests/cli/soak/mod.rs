//! `abide serve` under a steady load for many minutes, with kills. `scripts/soak` runs this. It needs Linux.
//!
//! The time is divided into twenty periods. In the first four and the last four the server is killed every few
//! seconds. Between them it has one long life, since a kill would hide a leak.

mod agent;
mod audit;
mod clients;
mod gauges;

use std::{
    env, fs,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::time::sleep;

use self::{
    clients::{Api, Clients, TOKEN},
    gauges::Gauges,
};
use crate::{
    cluster::new_store,
    listening::Listening,
    world::{BINARY, Process, World},
};

const PERIODS: usize = 20;
const LONG_LIFE: Range<usize> = 4..16;
/// By then the caches have filled.
const BASELINE: Range<usize> = 7..10;
const COMPARED: [Range<usize>; 2] = [13..16, 17..20];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes many minutes; run scripts/soak"]
async fn the_server_stays_level_and_does_everything_once() {
    let minutes: f64 = env::var("ABIDE_SOAK_MINUTES").expect("run scripts/soak").parse().expect("a number of minutes");
    let period_length = Duration::from_secs_f64(minutes * 60.0 / PERIODS as f64);
    let (world, api) = (agent::world().await, Arc::new(Api::new()));
    fs::create_dir(world.path("tmp")).unwrap();
    let store = env::var("ABIDE_POSTGRES").ok().map(|_| format!("{}&lease=4", new_store()));

    let mut server = serve(&world, store.as_deref(), &api).await;
    let mut clients = Clients::start(&api).await;
    let (start, mut dies_at, mut kills, mut lows) = (Instant::now(), soon(), 0, Vec::new());
    println!("minute  kills  answers{}", Gauges::heading());
    for period in 0..PERIODS {
        let mut samples = Vec::new();
        while samples.is_empty() || start.elapsed() < period_length * (period as u32 + 1) {
            sleep(Duration::from_millis(fastrand::u64(..1000))).await;
            if !LONG_LIFE.contains(&period) && Instant::now() > dies_at {
                kill(server, &api).await;
                server = serve(&world, store.as_deref(), &api).await;
                (dies_at, kills) = (soon(), kills + 1);
            }
            samples.push(Gauges::read(&world, &server).await);
        }
        lows.push(Gauges::lowest(&samples));
        println!("{:6.1} {kills:6} {:8}{}", start.elapsed().as_secs_f64() / 60.0, clients.answers(), lows[period]);
    }

    audit::everything_happened_once(&world, &api, &clients.stop().await).await;
    kill(server, &api).await;
    for later in COMPARED {
        Gauges::lowest(&lows[later]).assert_level_with(Gauges::lowest(&lows[BASELINE]));
    }
}

fn soon() -> Instant {
    Instant::now() + Duration::from_millis(fastrand::u64(..12_000))
}

async fn serve(world: &World, store: Option<&str>, api: &Api) -> Listening {
    let mut command = world.program(&env::var("ABIDE_BINARY").unwrap_or(BINARY.into()));
    command.args(["serve", "--listen", "127.0.0.1:0"]).env("ABIDE_TOKEN", TOKEN).env("TMPDIR", world.path("tmp"));
    let mut server = Listening::of(world, Process::start(command.envs(store.map(|url| ("ABIDE_STORE", url))))).await;
    server.token = TOKEN.into();
    api.point_at(Some(server.url()));
    server
}

async fn kill(server: Listening, api: &Api) {
    api.point_at(None);
    let ended = server.process.kill().await;
    assert_eq!(ended.code, None, "the server had ended by itself: {ended:?}");
    let is_trouble = |line: &&str| ["warn", "error"].iter().any(|word| line.to_lowercase().contains(word));
    ended.err.lines().filter(is_trouble).for_each(|line| println!("the server said: {line}"));
}
