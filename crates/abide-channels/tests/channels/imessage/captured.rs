//! Bodies, edits and databases from real Macs, which are read where they are.

use std::{fs, path::PathBuf};

use abide_channels::imessage::body_text;
use rusqlite::{Connection, OpenFlags};
use serde_json::Value;

use super::{
    mac::{SCHEMA, date},
    rig::{ANN, FAMILY, MINUTE, Rig},
};

fn sample(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("ABIDE_SAMPLES").expect("set ABIDE_SAMPLES to the samples folder"))
        .join("imessage")
        .join(name)
}

pub(super) fn schemas() -> [String; 2] {
    ["schema.sql", "schema-macos26.sql"].map(|name| fs::read_to_string(sample(name)).unwrap())
}

/// The samples of one kind, each with its file.
fn expected(kind: &str) -> Vec<(Value, PathBuf)> {
    let all: Value = serde_json::from_slice(&fs::read(sample("expected.json")).unwrap()).unwrap();
    let items = all[kind].as_array().filter(|items| !items.is_empty()).unwrap();
    items.iter().map(|item| (item.clone(), sample(item["file"].as_str().unwrap()))).collect()
}

#[test]
#[ignore = "needs the bodies in the folder that ABIDE_SAMPLES names"]
fn every_body_gives_its_text_or_its_error() {
    for (blob, path) in expected("blobs") {
        assert_eq!(body_text(&fs::read(&path).unwrap()).ok().as_deref(), blob["text"].as_str(), "{path:?}");
    }
    for (database, path) in expected("databases") {
        let uri = format!("file:{}?immutable=1", path.display());
        let db =
            Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI).unwrap();
        for row in database["rows"].as_array().unwrap() {
            let sql = "SELECT attributedBody FROM message WHERE ROWID = ?";
            let body: Option<Vec<u8>> = db.query_row(sql, [row["rowid"].as_i64()], |row| row.get(0)).unwrap();
            assert_eq!(body.map(|body| body_text(&body).unwrap()).as_deref(), row["body_text"].as_str(), "{row}");
        }
    }
}

#[tokio::test]
#[ignore = "needs the bodies and schemas in the folder that ABIDE_SAMPLES names"]
async fn every_body_reaches_the_model_on_both_schemas() {
    for schema in schemas() {
        let mut rig = Rig::new(&schema).await;
        rig.start().await;
        for (_, path) in expected("blobs") {
            rig.mac.says(ANN, "").with("attributedBody", fs::read(path).unwrap()).arrives();
        }
        rig.poll().await;
        rig.pass(MINUTE * 2);
        let heard = rig.heard(ANN).await;
        for (blob, path) in expected("blobs") {
            let text =
                blob["text"].as_str().unwrap_or("its text could not be read").replace(['\u{fffc}', '\u{fffd}'], "");
            assert!(text.split(['\r', '\n']).all(|line| heard.contains(line.trim())), "{path:?} is not in:\n{heard}");
        }
        assert!(heard.contains("transcribed from a voice message"));
    }
}

#[tokio::test]
#[ignore = "needs a body in the folder that ABIDE_SAMPLES names"]
async fn a_real_mention_names_the_agent_only_if_it_has_the_macs_address() {
    let mut rig = Rig::new(SCHEMA).await;
    rig.start().await;
    let (_, path) = expected("blobs").into_iter().find(|(_, path)| path.ends_with("Mention.bin")).unwrap();
    for (own, turns) in [("+15555550100", 0), ("+15558675309", 1)] {
        let mention = rig.mac.says(FAMILY, "").with("attributedBody", fs::read(&path).unwrap());
        mention.text("destination_caller_id", own).arrives();
        assert_eq!(rig.turns().await, turns);
    }
}

#[tokio::test]
#[ignore = "needs the summaries in the folder that ABIDE_SAMPLES names"]
async fn every_summary_of_edits_and_unsends_is_understood() {
    for (summary, path) in expected("edit_plists") {
        let mut rig = Rig::new(SCHEMA).await;
        rig.start().await;
        let guid = rig.mac.says(ANN, "what is left").arrives();
        rig.rest().await;
        let parts = summary["parts"].as_array().unwrap();
        let is_unsent = parts.iter().any(|part| part["status"] == "unsent");
        let sql = "UPDATE message SET message_summary_info = ?, date_edited = ? WHERE guid = ?";
        rig.mac.db().execute(sql, (fs::read(&path).unwrap(), date(rig.mac.now()), guid)).unwrap();

        let news = rig.entries(ANN).await[1].text();
        let versions = parts.iter().flat_map(|part| part["history"].as_array().unwrap()).rev().take(2);
        let mut wanted = versions.map(|version| version["text"].as_str().unwrap().trim()).chain(["edited"]);
        assert!(
            if is_unsent { news.contains("unsent") } else { wanted.all(|text| news.contains(text)) },
            "{path:?}: {news}"
        );
    }
}

#[tokio::test]
#[ignore = "needs the schemas in the folder that ABIDE_SAMPLES names"]
async fn the_indexes_of_the_real_schemas_keep_a_poll_as_cheap() {
    for schema in schemas() {
        // Their many indexes make a million rows slow to insert, and any pass over a table shows with fewer.
        super::scale::costs_the_same_with(20_000, &schema).await;
    }
}
