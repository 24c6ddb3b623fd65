//! A process dies in the middle of a deployment. The next one does not deploy again, and tells the model why.

use std::{path::Path, process::Command};

use abide::{
    Extension, Harness, Input, Result, Tool,
    storage::Sqlite,
    testing::{Script, ScriptedModel},
};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Release {
    version: String,
}

async fn ask_for_a_deployment(dir: &Path) -> Result<String> {
    let log = dir.join("deployments.log");
    let deploy = Tool::new("deploy", "Deploy a release", |release: Release, _| async move {
        let earlier = std::fs::read_to_string(&log).unwrap_or_default();
        std::fs::write(&log, earlier + &release.version)?;
        if std::env::var_os("DOOMED_PROCESS_DIR").is_some() {
            std::process::exit(9);
        }
        Ok("Deployed.")
    });
    let model = ScriptedModel::new(|request| match request.follows_tools() {
        false => Script::call("deploy", json!({ "version": "v2" })),
        true => Script::text(request.last_text()),
    });
    let storage = Sqlite::open(dir.join("agent.db")).await?;
    let harness = Harness::builder(storage).scripted(model).install(Extension::new("ops").tool(deploy)).open().await?;

    // Both processes run the same code. For the second, the request id finds the run that the first began.
    let answer = harness.conversation("ops").await?.ask(Input::text("Deploy v2.").request_id("deploy-v2")).await?;
    harness.close().await?;
    Ok(answer.text)
}

#[tokio::main]
async fn main() -> Result<()> {
    if let Some(dir) = std::env::var_os("DOOMED_PROCESS_DIR") {
        return ask_for_a_deployment(dir.as_ref()).await.map(drop);
    }
    let dir = tempfile::tempdir()?;
    let first = Command::new(std::env::current_exe()?).env("DOOMED_PROCESS_DIR", dir.path()).status()?;
    assert_eq!(first.code(), Some(9));

    let answer = ask_for_a_deployment(dir.path()).await?;
    println!("{answer}");
    assert!(answer.contains("interrupted"));
    assert_eq!(std::fs::read_to_string(dir.path().join("deployments.log"))?, "v2");
    Ok(())
}
