//! The model and the tools. An input starts with a word and a job's id, and an effect is that id as a line in a file.

use std::{fs, time::Duration};

use abide::models::testing::{ChatRequest, Gate, Script};
use serde_json::json;

use crate::world::{World, bash};

/// What a job can ask for. All but `say` have one effect, which is not safe to repeat.
pub(super) const WORDS: [&str; 5] = ["say", "bash", "script", "gated", "subagent"];

/// The answers of a job that had no effect, that had its effect, and that may have had it.
pub(super) const SAID: &str = "nothing to do";
pub(super) const DONE: &str = "the effect is made";
pub(super) const UNKNOWN: &str = "The call was interrupted";

const SCRIPT: &str = r#"
async function execute({ command }, call) {
  await call.document("calls").update((count) => (count ?? 0) + 1);
  return (await call.shell(command)).output;
}
export default { tools: ["script", "gated"].map((name) => ({ name, description: "Runs a command", execute })) };
"#;

/// Its window is small, so that old conversations are compacted often. So is its cache, which new ones soon fill.
pub(super) async fn world() -> World {
    let world = World::new(respond).await;
    world.configure("cache_mb = 2", "context_window = 8000\n[approval]\ntools = [\"gated\"]");
    fs::create_dir(world.path("home/extensions")).unwrap();
    world.write("home/extensions/soak.js", SCRIPT);
    world
}

fn respond(request: &ChatRequest) -> Script {
    if request.tools().is_empty() {
        return slowly().text("A summary.");
    }
    if request.last_role() == "tool" {
        let result = request.last_text();
        return Script::new().text([UNKNOWN, DONE].into_iter().find(|known| result.contains(known)).unwrap_or(&result));
    }
    let input = request.texts("user").pop().unwrap();
    let mut words = input.split_whitespace().skip_while(|word| !WORDS.contains(word));
    let (word, id) = (words.next().unwrap_or("say"), words.next().unwrap_or_default());
    let command = format!("echo {id} >> effects; sleep 0.2; echo {DONE}");
    match word {
        "say" => slowly().text(SAID),
        "bash" => bash(&command),
        "subagent" => Script::new().call(word, json!({ "task": format!("bash {id}") })),
        _ => Script::new().call(word, json!({ "command": command })),
    }
}

/// Starts a stream that sometimes lasts long enough to be stored before it ends.
fn slowly() -> Script {
    let gate = Gate::new();
    let script = Script::new().reasoning("Let me think.").pause(&gate);
    tokio::spawn(async move {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..1500))).await;
        gate.release();
    });
    script
}
