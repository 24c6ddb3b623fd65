//! Plays the Messages app: a chat.db, and stand-ins for `osascript` and `sips`. The tests of the binary share it.

#![allow(dead_code, reason = "each of the two test binaries uses a part")]

use std::{
    env,
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process, thread,
    time::{Duration, SystemTime},
};

use rusqlite::{Connection, OptionalExtension, params_from_iter, types::Value};
use serde::{Deserialize, Serialize};

pub(crate) const SCHEMA: &str = include_str!("schema.sql");
/// The Mac's own address.
pub(crate) const OWN: &str = "mac@example.org";

const APPLE_EPOCH_MILLIS: i64 = 978_307_200_000;

pub(crate) struct Mac {
    home: PathBuf,
}

/// One run of the stand-in `osascript`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) script: String,
    pub(crate) name: String,
    pub(crate) body: String,
    pub(crate) variables: Vec<String>,
}

/// How the stand-in behaves.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Behaviour {
    /// Waits until this is no longer set.
    pub(crate) stalls: bool,
    pub(crate) forgets_chats: bool,
    pub(crate) writes_no_row: bool,
    /// Columns of the row, in place of those of a success.
    pub(crate) columns: Vec<(String, i64)>,
    pub(crate) transfer_state: Option<i64>,
    /// Fails with this number at the end.
    pub(crate) error: Option<i32>,
}

/// A message on its way into the database.
#[must_use]
pub(crate) struct Draft<'a> {
    mac: &'a Mac,
    chat: Option<String>,
    sender: String,
    columns: Vec<(String, Value)>,
    attachments: Vec<[Value; 4]>,
}

/// Milliseconds since 1970 as a date of Messages.
pub(crate) fn date(millis: i64) -> i64 {
    (millis - APPLE_EPOCH_MILLIS) * 1_000_000
}

/// An attributed string, archived as Messages does it. Each attribute is a pair of strings.
pub(crate) fn archive(text: &str, attributes: &[(&str, &str)]) -> Vec<u8> {
    let string = |text: &str| {
        let length = match text.len() {
            length @ ..0x80 => vec![length as u8],
            length @ ..0x8000 => [&[0x81][..], &(length as u16).to_le_bytes()].concat(),
            length => [&[0x82][..], &(length as u32).to_le_bytes()].concat(),
        };
        [&length, text.as_bytes(), &[0x86]].concat()
    };
    let mut bytes = b"\x04\x0bstreamtyped\x81\xe8\x03\x84\x01@\x84\x84\x84\x12NSAttributedString\0".to_vec();
    bytes.extend(b"\x84\x84\x08NSObject\0\x85\x92\x84\x84\x84\x08NSString\x01\x94\x84\x01+");
    bytes.extend(string(text));
    bytes.extend(b"\x84\x02iI\x01\x01\x92\x84\x84\x84\x0cNSDictionary\0\x94\x84\x01i");
    bytes.push(attributes.len() as u8);
    for word in attributes.iter().flat_map(|(name, value)| [name, value]) {
        bytes.extend([&b"\x92\x84\x96\x96"[..], &string(word)].concat());
    }
    bytes.extend([0x86, 0x86]);
    bytes
}

impl Mac {
    pub(crate) fn new(home: &Path, schema: &str) -> Self {
        let mac = Self { home: home.into() };
        fs::create_dir_all(mac.folder().join("Attachments")).unwrap();
        mac.db().execute_batch(&format!("PRAGMA journal_mode = WAL; BEGIN; {schema} COMMIT;")).unwrap();
        mac.behave(Behaviour::default());
        let (_, module) = module_path!().split_once("::").unwrap();
        let tests = env::current_exe().unwrap();
        mac.program(
            "osascript",
            &format!(
                "[ $# = 1 ] && {{ [ -e \"${{0%/*}}/probe\" ] && . \"${{0%/*}}/probe\"; exit 0; }}\n\
                 [ $# = 3 ] && [ \"$1\" = - ] || exit 64\n\
                 MAC=\"${{0%/*}}\" NAME=\"$2\" BODY=\"$3\" \
                 exec {tests:?} --exact {module}::osascript --ignored --nocapture"
            ),
        );
        mac.program("sips", "[ \"$1 $2 $3 $5\" = '-s format jpeg --out' ] && tail -c +5 \"$4\" > \"$6\"");
        mac
    }

    /// What the stand-in runs when it is only probed.
    pub(crate) fn on_probe(&self, script: &str) {
        fs::write(self.path("probe"), script).unwrap();
    }

    pub(crate) fn program(&self, name: &str, script: &str) {
        fs::write(self.path(name), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(self.path(name), Permissions::from_mode(0o755)).unwrap();
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.home.join(name)
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.path("Library/Messages")
    }

    pub(crate) fn database(&self) -> PathBuf {
        self.folder().join("chat.db")
    }

    pub(crate) fn db(&self) -> Connection {
        let db = Connection::open(self.database()).unwrap();
        db.busy_timeout(Duration::from_secs(60)).unwrap();
        db.execute_batch("PRAGMA synchronous = OFF").unwrap();
        db
    }

    pub(crate) fn sql(&self, sql: &str) {
        self.db().execute_batch(sql).unwrap();
    }

    /// Puts another file in the database's place: a copy, as this SQL changes it.
    pub(crate) fn restore(&self, sql: &str) {
        let (new, old) = (self.path("restored"), self.path(&format!("replaced-{}", fastrand::u64(..))));
        fs::create_dir_all(new.join("Attachments")).unwrap();
        self.db().execute("VACUUM INTO ?", [new.join("chat.db").to_str()]).unwrap();
        let setup = format!("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = OFF; {sql}");
        Connection::open(new.join("chat.db")).unwrap().execute_batch(&setup).unwrap();
        fs::rename(self.folder(), old).unwrap();
        fs::rename(new, self.folder()).unwrap();
    }

    fn put(&self, name: &str, value: impl Serialize) {
        fs::write(self.path("draft"), serde_json::to_vec(&value).unwrap()).unwrap();
        fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    pub(crate) fn behave(&self, behaviour: Behaviour) {
        self.put("behaviour", behaviour);
    }

    fn behaviour(&self) -> Behaviour {
        serde_json::from_slice(&fs::read(self.path("behaviour")).unwrap()).unwrap()
    }

    /// Stops the Mac's clock at this time.
    pub(crate) fn set_clock(&self, millis: i64) {
        self.put("clock", millis);
    }

    pub(crate) fn now(&self) -> i64 {
        let real = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        fs::read_to_string(self.path("clock")).map_or(real, |millis| millis.parse().unwrap())
    }

    /// Someone writes in a chat, which is created on first use. The text is only in the archive, as it often is.
    pub(crate) fn says(&self, chat: &str, text: &str) -> Draft<'_> {
        let sender = chat.rsplit(';').next().unwrap().into();
        let draft = Draft { mac: self, chat: Some(chat.into()), sender, columns: Vec::new(), attachments: Vec::new() };
        let draft = draft.with("guid", format!("{:032X}", fastrand::u128(..))).with("is_from_me", 0);
        // Even under a clock that stands still, no two messages have the same date.
        let draft = draft.with("date", date(self.now()) + fastrand::i64(0..1_000_000));
        draft.text("service", "iMessage").text("destination_caller_id", OWN).with("attributedBody", archive(text, &[]))
    }

    /// Gives a message its chat.
    pub(crate) fn join(&self, guid: &str, chat: &str) {
        join(&self.db(), guid, chat);
    }

    /// Puts a file among the attachments, and gives its path as Messages writes it.
    pub(crate) fn download(&self, name: &str, bytes: &[u8]) -> String {
        fs::write(self.folder().join("Attachments").join(name), bytes).unwrap();
        format!("~/Library/Messages/Attachments/{name}")
    }

    pub(crate) fn calls(&self) -> Vec<Call> {
        let log = fs::read_to_string(self.path("calls")).unwrap_or_default();
        log.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The bodies that `osascript` was given.
    pub(crate) fn bodies(&self) -> Vec<String> {
        self.calls().into_iter().map(|call| call.body).collect()
    }

    fn send(&self, call: &Call) -> Result<(), i32> {
        while self.behaviour().stalls {
            thread::sleep(Duration::from_millis(20));
        }
        let behaviour = self.behaviour();
        let is_known = || self.db().query_row("SELECT 1 FROM chat WHERE guid = ?", [&call.name], |_| Ok(())).optional();
        let chat = match call.script.contains("chat id") {
            true if behaviour.forgets_chats || is_known().unwrap().is_none() => return Err(-1728),
            true => call.name.clone(),
            false if call.script.contains("= any") => return Err(-1700),
            false => format!("any;-;{}", call.name),
        };
        let is_file = call.script.contains("POSIX file");
        let mut row = self.says(&chat, if is_file { "\u{fffc}" } else { &call.body }).outgoing();
        if is_file {
            let (name, path) = (call.body.rsplit('/').next().unwrap(), Path::new(&call.body));
            let bytes = fs::read(path).ok().filter(|_| path.starts_with(self.folder().join("Attachments")));
            let copy = bytes.map(|bytes| self.download(name, &bytes));
            let state = behaviour.transfer_state.unwrap_or(if copy.is_some() { 5 } else { 6 });
            row = row.attach(Some(copy.as_ref().unwrap_or(&call.body)), "", state);
        }
        if !behaviour.writes_no_row {
            behaviour.columns.iter().fold(row, |row, (name, value)| row.with(name, *value)).arrives();
        }
        behaviour.error.map_or(Ok(()), Err)
    }
}

fn join(db: &Connection, guid: &str, chat: &str) {
    let style = if chat.contains(";+;") { 43 } else { 45 };
    db.execute("INSERT OR IGNORE INTO chat (guid, style) VALUES (?, ?)", (chat, style)).unwrap();
    let sql = "INSERT INTO chat_message_join (chat_id, message_id)
               SELECT chat.ROWID, message.ROWID FROM chat, message WHERE chat.guid = ? AND message.guid = ?";
    assert_eq!(db.execute(sql, [chat, guid]).unwrap(), 1);
}

impl Draft<'_> {
    pub(crate) fn with(mut self, column: &str, value: impl Into<Value>) -> Self {
        self.columns.retain(|(name, _)| name != column);
        self.columns.push((column.into(), value.into()));
        self
    }

    pub(crate) fn text(self, column: &str, value: &str) -> Self {
        self.with(column, value.to_owned())
    }

    pub(crate) fn by(mut self, sender: &str) -> Self {
        self.sender = sender.into();
        self
    }

    pub(crate) fn outgoing(self) -> Self {
        self.with("is_from_me", 1).with("is_sent", 1)
    }

    pub(crate) fn without_chat(mut self) -> Self {
        self.chat = None;
        self
    }

    pub(crate) fn attach(mut self, path: Option<&str>, media_type: &str, state: i64) -> Self {
        let guid = format!("{:X}", fastrand::u64(..));
        self.attachments.push([guid.into(), path.map(String::from).into(), media_type.to_owned().into(), state.into()]);
        self.with("cache_has_attachments", 1)
    }

    /// Stores it, and gives its GUID.
    pub(crate) fn arrives(self) -> String {
        let db = self.mac.db();
        db.execute_batch("BEGIN IMMEDIATE").unwrap();
        db.execute("INSERT OR IGNORE INTO handle (id, service) VALUES (?, 'iMessage')", [&self.sender]).unwrap();
        let handle: i64 =
            db.query_row("SELECT ROWID FROM handle WHERE id = ?", [&self.sender], |row| row.get(0)).unwrap();
        let (names, values): (Vec<_>, Vec<_>) = self.columns.into_iter().unzip();
        let (names, blanks) = (names.join(", "), vec!["?"; values.len()].join(", "));
        let sql = format!("INSERT INTO message (handle_id, {names}) VALUES ({handle}, {blanks}) RETURNING ROWID, guid");
        let (row, guid): (i64, String) =
            db.query_row(&sql, params_from_iter(values), |row| Ok((row.get(0)?, row.get(1)?))).unwrap();
        for attachment in self.attachments {
            let sql = "INSERT INTO attachment (guid, original_guid, filename, mime_type, transfer_state)
                       VALUES (?1, ?1, ?2, ?3, ?4)";
            db.execute(sql, params_from_iter(attachment)).unwrap();
            db.execute("INSERT INTO message_attachment_join VALUES (?, last_insert_rowid())", [row]).unwrap();
        }
        self.chat.iter().for_each(|chat| join(&db, &guid, chat));
        db.execute_batch("COMMIT").unwrap();
        guid
    }
}

#[test]
#[ignore = "the other tests run it as the stand-in for osascript"]
fn osascript() {
    let (Some(home), Ok(name), Ok(body)) = (env::var_os("MAC"), env::var("NAME"), env::var("BODY")) else { return };
    let variables = env::vars().map(|(name, _)| name).collect();
    let (mac, call) =
        (Mac { home: home.into() }, Call { script: io::read_to_string(io::stdin()).unwrap(), name, body, variables });
    let mut log = File::options().append(true).create(true).open(mac.path("calls")).unwrap();
    log.write_all((serde_json::to_string(&call).unwrap() + "\n").as_bytes()).unwrap();
    if let Err(number) = mac.send(&call) {
        let _ =
            writeln!(io::stderr(), "0:99: execution error: Messages got an error about “{}”. ({number})", call.body);
        process::exit(1);
    }
    process::exit(0);
}
