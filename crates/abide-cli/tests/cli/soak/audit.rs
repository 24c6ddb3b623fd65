//! Compares the store and the effects with what the clients were told.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    agent::{DONE, SAID, UNKNOWN},
    clients::{Api, Job},
};
use crate::world::World;

pub(super) async fn everything_happened_once(world: &World, api: &Api, jobs: &[Job]) {
    let (mut inputs, mut answers, mut compactions) = (Vec::new(), Vec::new(), 0);
    for conversation in BTreeSet::from_iter(jobs.iter().map(|job| &job.conversation)) {
        for entry in all(api, &format!("conversations/{conversation}/entries")).await {
            compactions += usize::from(entry["kind"] == "compaction");
            if entry["kind"] == "user" {
                inputs.push(text(&entry["text"]).split(' ').nth(1).unwrap().to_owned());
            }
        }
        for submission in all(api, &format!("conversations/{conversation}/submissions")).await {
            assert_eq!(submission["status"], "done", "{submission}");
            // A compaction's summary is a submission too.
            if let Some(id) = submission["request_id"].as_str().filter(|id| id.starts_with("job")) {
                answers.push((id.to_owned(), text(&submission["answer"]["text"]).to_owned()));
            }
        }
    }
    let mut told: Vec<_> = jobs.iter().map(|job| (job.id.clone(), job.answer.clone())).collect();
    told.sort();
    answers.sort();
    inputs.sort();
    assert_eq!(answers, told, "the stored submissions are not those that were accepted");
    assert!(inputs.iter().eq(told.iter().map(|(id, _)| id)), "an input is missing from its transcript, or repeated");

    let (log, mut effects) = (world.read("work/effects"), BTreeMap::new());
    log.lines().for_each(|id| *effects.entry(id).or_insert(0) += 1);
    for job in jobs {
        let outcome = (job.word == "say", &*job.answer, effects.get(&*job.id).copied().unwrap_or(0));
        assert!(matches!(outcome, (true, SAID, 0) | (false, DONE, 1) | (false, UNKNOWN, 0 | 1)), "{job:?} {outcome:?}");
    }
    let unknown = jobs.iter().filter(|job| job.answer == UNKNOWN).count();
    println!("{} submissions, each settled once, with {compactions} compactions", jobs.len());
    println!("{} effects, none repeated; a kill left {unknown} calls unknown", effects.len());
}

async fn all(api: &Api, path: &str) -> Vec<Value> {
    let (mut items, mut before) = (Vec::new(), String::new());
    loop {
        let mut page = api.call(&format!("{path}?limit=1000{before}"), None).await;
        items.append(page["items"].as_array_mut().unwrap());
        let Some(next) = page["next"].as_str() else { return items };
        before = format!("&before={next}");
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
