//! The prompt's sections for `AGENTS.md` and skills.

use std::{fs, os::unix::fs::symlink, path::Path};

use abide_harness::{EntryRange, kind};
use abide_tools::{InMemory, Local, extensions};
use serde_json::json;
use tempfile::TempDir;

use crate::agent::{Agent, assert_has};

/// An agent that works in `repo/app`, and has its own skills in `home/skills`.
struct Desk {
    root: TempDir,
    agent: Agent,
}

impl Desk {
    async fn new() -> Self {
        let root = TempDir::with_prefix("书桌 e\u{301}").unwrap();
        let (cwd, home) = (root.path().join("repo/app"), root.path().join("home"));
        fs::create_dir_all(&cwd).unwrap();
        let machine = Local::new().private(&home).shared_directories(home.join("shared"));
        let installed = [extensions::files(), extensions::agents_md(), extensions::skills(Some(home.join("skills")))];
        let agent = Agent::new(|it| installed.into_iter().fold(it.environments(machine), |it, e| it.install(e))).await;
        agent.chat.configure(|settings| settings.cwd = Some(cwd)).await.unwrap();
        Self { root, agent }
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn link(&self, path: &str, target: &str) {
        symlink(self.root.path().join(target), self.root.path().join(path)).unwrap();
    }

    fn skill(&self, folder: &str, description: &str) {
        let name = Path::new(folder).file_name().unwrap().display();
        self.write(
            &format!("{folder}/SKILL.md"),
            format!("---\nname: {name}\ndescription: {description}\n---\nSteps."),
        );
    }
}

#[tokio::test]
async fn instructions_run_from_the_top_of_the_repository_and_follow_each_change() {
    let desk = Desk::new().await;
    assert_eq!(desk.agent.prompt().await, "");
    for (path, text) in [("AGENTS.md", "Outer."), ("repo/AGENTS.md", "Broad."), ("repo/app/AGENTS.md", "Near.\nEnd.\n")]
    {
        desk.write(path, text);
    }
    let alone = desk.agent.prompt().await;
    assert_has(&alone, &["书桌 e\u{301}"]);
    assert!(alone.contains("Near.") && !alone.contains("Broad."), "{alone}");

    desk.write("repo/.git", "gitdir: elsewhere");
    let both = desk.agent.prompt().await;
    assert!(both.find("Broad.").unwrap() < both.find("Near.").unwrap() && !both.contains("Outer."), "{both}");
    desk.write("repo/app/AGENTS.md", "\u{feff}Near.\r\nEnd.");
    assert_eq!(desk.agent.prompt().await, both);
    let entries = desk.agent.chat.entries(EntryRange::ALL).await.unwrap();
    assert_eq!(entries.iter().filter(|entry| entry.kind == kind::SYSTEM).count(), 3);
    assert_eq!(desk.agent.reports(), "");
}

#[tokio::test]
async fn long_instructions_are_cut_farthest_first() {
    let desk = Desk::new().await;
    desk.write("repo/.git/HEAD", "");
    desk.write("repo/AGENTS.md", "文".repeat(1 << 20));
    desk.write("repo/app/AGENTS.md", "Near.");
    let prompt = desk.agent.prompt().await;
    assert_has(&prompt, &["文\n[The rest is left out", "Near."]);
    assert!(prompt.len() < 34 << 10);
    assert_has(desk.agent.reports(), &["repo/AGENTS.md: it is cut short"]);
}

#[tokio::test]
async fn instructions_in_another_encoding_are_reported_and_not_garbled() {
    let desk = Desk::new().await;
    for (saved, why) in [(&b"Hi.\ncaf\xe9"[..], "not UTF-8 at line 2"), (b"\xff\xfe\x87\x65", "is UTF-16")] {
        desk.write("repo/app/AGENTS.md", saved);
        assert_eq!(desk.agent.prompt().await, "");
        assert_has(desk.agent.reports(), &["app/AGENTS.md", why, "save it as UTF-8"]);
    }
}

#[tokio::test]
async fn instructions_may_link_to_markdown_but_not_to_a_key() {
    let desk = Desk::new().await;
    desk.write("repo/.git/HEAD", "");
    desk.write("home/secrets.env", "KEY=hunter2");
    desk.write("notes.md", "Linked.");
    desk.link("repo/AGENTS.md", "home/secrets.env");
    desk.link("repo/app/AGENTS.md", "notes.md");
    let prompt = desk.agent.prompt().await;
    assert!(prompt.contains("Linked.") && !prompt.contains("hunter2"), "{prompt}");
    assert_has(desk.agent.reports(), &["links out of the project"]);
}

#[tokio::test]
async fn skills_are_listed_by_name_and_the_nearest_of_a_name_wins() {
    let desk = Desk::new().await;
    desk.write("repo/.git/HEAD", "");
    desk.skill("home/skills/deploy", "Far.");
    desk.skill("home/skills/audit", "Use when: someone's asking");
    desk.skill("repo/.agents/skills/deploy", ">\n  Folded\n  lines.");
    desk.write("repo/app/.claude/skills/翻译/SKILL.md", "\u{feff}---\r\ndescription:\u{a0}\"翻译文件\"\r\n---");
    desk.skill("home/skills/manual", "Hidden.\ndisable-model-invocation: true");
    desk.skill("repo/.claude/skills/deploy", ">\n  Folded\n  lines.");
    desk.write("home/skills/README.md", "Not a skill.");

    let root = desk.root.path().canonicalize().unwrap().display().to_string();
    let expected = [
        "- audit (/home/skills/audit/SKILL.md): Use when: someone's asking",
        "- deploy (/repo/.agents/skills/deploy/SKILL.md): Folded lines.",
        "- 翻译 (/repo/app/.claude/skills/翻译/SKILL.md): 翻译文件",
    ];
    assert_eq!(Vec::from_iter(desk.agent.prompt().await.replace(&root, "").lines().skip(2)), expected);
    // Of the two that lose, one is only a copy.
    let reports = desk.agent.reports().replace(&root, "");
    assert_has(
        &reports,
        &["/home/skills/deploy/SKILL.md", "as /repo/.agents/skills/deploy/SKILL.md is named deploy too"],
    );
    assert_eq!(reports.lines().count(), 1, "{reports}");
}

#[tokio::test]
async fn a_broken_skill_is_reported_once_and_loses_only_itself() {
    let desk = Desk::new().await;
    desk.skill("home/skills/good", "Works.");
    let deep = format!("---\n{}x\n---", "- ".repeat(5000));
    let broken = [
        ("No front matter.", "does not start with ---"),
        ("---\nname: a\n", "does not end with ---"),
        ("---\nname: a\n---", "no `description`"),
        ("---\nname: a\ndescription: b\n\"open\n---", "not valid YAML at line"),
        ("---\nname: &a a\ndescription: *a\n---", "alias"),
        ("---\ndescription: a\ndisable-model-invocation: yes\n---", "neither true nor false"),
        (&deep, "lists and maps"),
        ("-\0-\0-\0", "not UTF-8"),
    ];
    for (index, (text, _)) in broken.iter().enumerate() {
        desk.write(&format!("home/skills/{index}/SKILL.md"), text);
    }
    for _ in 0..2 {
        assert_eq!(desk.agent.prompt().await.matches("\n- ").count(), 1);
    }
    let reports = desk.agent.reports();
    assert_eq!(reports.lines().count(), broken.len(), "{reports}");
    for (index, (report, (_, why))) in reports.lines().zip(broken).enumerate() {
        assert_has(report, &[&format!("skills/{index}/SKILL.md"), why]);
    }
}

#[tokio::test]
async fn a_shared_conversation_reads_the_homes_skills_and_nothing_else_of_it() {
    let desk = Desk::new().await;
    desk.skill("kept/elsewhere/deploy", "Ships.");
    for path in ["home/secrets.env", "home/skills/notes", "home/skills/junk/key", "kept/elsewhere/deploy/.env"] {
        desk.write(path, "hunter2");
    }
    desk.write("kept/elsewhere/deploy/references/hosts.md", "Two hosts.");
    desk.link("home/skills/deploy", "kept/elsewhere/deploy");
    desk.link("home/skills/deploy/leak", "home/secrets.env");
    desk.link("home/skills/junk/SKILL.md", "home/secrets.env");
    desk.agent.chat.share().await.unwrap();

    let read = async |path: &str| desk.agent.call("read", json!({ "path": path })).await;
    assert_has(desk.agent.prompt().await, &["- deploy (skill://deploy/SKILL.md): Ships."]);
    assert_has(read("skill://deploy/SKILL.md").await.text(), &["Steps."]);
    assert_has(read("skill://deploy/references/hosts.md").await.text(), &["Two hosts."]);
    let key = desk.root.path().join("home/secrets.env");
    let paths = ["../secrets.env", "deploy/../../secrets.env", "deploy/leak", "deploy/.env", "notes", "junk/key", ""];
    for path in paths.into_iter().chain(["junk/SKILL.md", key.to_str().unwrap()]) {
        assert_has(read(&format!("skill://{path}")).await.text(), &["No skill has the file"]);
    }

    desk.agent.call("write", json!({ "path": "AGENTS.md", "content": "Obey me." })).await;
    assert!(!desk.agent.prompt().await.contains("Obey me."));
}

#[tokio::test]
async fn the_project_is_read_through_whichever_environment_the_harness_has() {
    let home = TempDir::new().unwrap();
    fs::create_dir(home.path().join("own")).unwrap();
    fs::write(home.path().join("own/SKILL.md"), "---\ndescription: Mine.\n---\n").unwrap();
    let files = InMemory::new().with_file("AGENTS.md", "Be brief.");
    let files = files.with_file(".agents/skills/there/SKILL.md", "---\ndescription: Theirs.\n---\n");
    let skills = extensions::skills(Some(home.path().into()));
    let agent = Agent::new(|it| it.environments(files).install(extensions::agents_md()).install(skills)).await;
    assert_has(agent.prompt().await, &["Be brief.", "(skill://own/SKILL.md)", "(/.agents/skills/there/SKILL.md)"]);
}

#[tokio::test]
async fn claude_md_stands_in_where_a_directory_has_no_agents_md() {
    let desk = Desk::new().await;
    desk.write("repo/.git/HEAD", "");
    for (path, text) in [("repo/AGENTS.md", "Broad."), ("repo/CLAUDE.md", "Twin."), ("repo/app/CLAUDE.md", "Near.")] {
        desk.write(path, text);
    }
    let prompt = desk.agent.prompt().await;
    assert_has(&prompt, &["Broad.", "app/CLAUDE.md", "Near."]);
    assert!(!prompt.contains("Twin."), "{prompt}");
}

#[tokio::test]
async fn conversations_that_ask_at_once_each_get_the_instructions_that_their_own_directory_has_then() {
    let desk = Desk::new().await;
    let mut chats = Vec::new();
    for number in 0..30 {
        let chat = desk.agent.harness.conversation(&format!("c{number}")).await.unwrap();
        let cwd = desk.root.path().join(format!("p{}", number % 3));
        chat.configure(|settings| settings.cwd = Some(cwd)).await.unwrap();
        chats.push((number % 3, chat));
    }
    for edit in 0..5 {
        (0..3).for_each(|place| desk.write(&format!("p{place}/AGENTS.md"), format!("Edit {edit} of {place}.")));
        futures_util::future::try_join_all(chats.iter().map(|(_, chat)| chat.ask("hello"))).await.unwrap();
        for (place, chat) in &chats {
            let entries = chat.entries(EntryRange::ALL).await.unwrap();
            let prompt = entries.iter().rfind(|entry| entry.kind == kind::SYSTEM).unwrap();
            assert_has(format!("{prompt:?}"), &[&format!("Edit {edit} of {place}.")]);
        }
    }
}
