//! Naming and opening a store.

use std::{
    fs::File,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use abide::{
    BlobId, ConversationId, ConversationRecord, SubmissionRecord, TaskRecord, Timestamp, TreeId,
    core::{Address, Entry, MailId, Revision},
    storage::{
        Batch, Due, EntryQuery, Holder, Jsonl, Load, Loaded, Mail, MailState, Memory, Page, Refresh, Sqlite, Storage,
        StorageError, Verdict,
    },
};
use async_trait::async_trait;

use super::absolute;
use crate::exit::misuse;

type Result<T, E = StorageError> = std::result::Result<T, E>;

#[derive(PartialEq)]
pub(crate) enum StoreAddress {
    Sqlite(PathBuf),
    Jsonl(PathBuf),
    Memory,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
}

impl FromStr for StoreAddress {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        // A URL may hold a password, so only its scheme is repeated.
        let refuse = |why: &str| Err(misuse(format_args!("{why}; use a SQLite path, jsonl:DIR or memory:")));
        match text.split_once(':') {
            Some(("memory", "") | ("", "memory:")) => Ok(Self::Memory),
            Some(("jsonl", "")) => refuse("jsonl: needs a directory"),
            Some(("jsonl", directory)) => absolute(Path::new(directory)).map(Self::Jsonl),
            Some(("postgres" | "postgresql", _)) => refuse("PostgreSQL stores are not supported yet"),
            Some((scheme, rest)) if rest.starts_with("//") || ["memory", "sqlite"].contains(&scheme) => {
                refuse(&format!("a store cannot be named {scheme}:…"))
            }
            _ => absolute(Path::new(text)).map(Self::Sqlite),
        }
    }
}

impl StoreAddress {
    /// The path at which there is no store, if that is so. Where that cannot be told, opening gives the reason.
    pub(crate) fn missing(&self) -> Option<&Path> {
        match self {
            Self::Sqlite(path) | Self::Jsonl(path) => matches!(path.try_exists(), Ok(false)).then_some(path),
            Self::Memory => None,
        }
    }

    pub(crate) async fn open(&self, access: Access) -> Result<Store> {
        Ok(Store(match (self, access) {
            (Self::Sqlite(path), Access::Read) => Arc::new(Sqlite::open_read_only(path).await?),
            (Self::Sqlite(path), Access::Write) => Arc::new(Sqlite::open(path).await?),
            (Self::Jsonl(directory), Access::Read) => Arc::new(Jsonl::open_read_only(directory).await?),
            (Self::Jsonl(directory), Access::Write) => Arc::new(Jsonl::open(directory).await?),
            (Self::Memory, _) => Arc::new(Memory::new()),
        }))
    }
}

/// A store of any backend. Clones share it, so it can be asked who holds a tree while a harness runs on it.
#[derive(Clone)]
pub(crate) struct Store(Arc<dyn Storage>);

impl Store {
    pub(crate) async fn holder(&self, tree: TreeId) -> Result<Holder> {
        let loaded = self.load(Load { tree, refresh: Refresh::Never, keys: Vec::new() }).await?;
        Ok(loaded.row.map_or(Holder::Nobody, |row| row.holder))
    }
}

#[async_trait]
impl Storage for Store {
    async fn write(&self, batch: Arc<Batch>) -> Result<Vec<Verdict>> {
        self.0.write(batch).await
    }

    async fn load(&self, load: Load) -> Result<Loaded> {
        self.0.load(load).await
    }

    async fn versions(&self, trees: Vec<TreeId>) -> Result<Vec<u64>> {
        self.0.versions(trees).await
    }

    async fn entries(&self, query: EntryQuery) -> Result<Vec<Entry>> {
        self.0.entries(query).await
    }

    async fn tasks(&self, tree: TreeId, page: Page<u64>) -> Result<Vec<TaskRecord>> {
        self.0.tasks(tree, page).await
    }

    async fn submissions(&self, tree: TreeId, page: Page<u64>) -> Result<Vec<SubmissionRecord>> {
        self.0.submissions(tree, page).await
    }

    async fn conversations(&self, tree: Option<TreeId>, page: Page<ConversationId>) -> Result<Vec<ConversationRecord>> {
        self.0.conversations(tree, page).await
    }

    async fn named(&self, name: String) -> Result<Option<ConversationId>> {
        self.0.named(name).await
    }

    async fn revisions(&self, address: Address, through: u64) -> Result<Vec<Revision>> {
        self.0.revisions(address, through).await
    }

    async fn addresses(&self, conversation: ConversationId) -> Result<Vec<Address>> {
        self.0.addresses(conversation).await
    }

    async fn blob(&self, id: BlobId) -> Result<Option<Arc<[u8]>>> {
        self.0.blob(id).await
    }

    async fn due(&self, now: Timestamp, page: Page<(Timestamp, TreeId)>) -> Result<Due> {
        self.0.due(now, page).await
    }

    async fn mailboxes(&self) -> Result<Vec<(TreeId, Holder)>> {
        self.0.mailboxes().await
    }

    async fn mail(&self, tree: TreeId, limit: usize) -> Result<Vec<Mail>> {
        self.0.mail(tree, limit).await
    }

    async fn mail_state(&self, tree: TreeId, id: MailId) -> Result<MailState> {
        self.0.mail_state(tree, id).await
    }

    async fn close(&self) -> Result<()> {
        self.0.close().await
    }

    fn is_read_only(&self) -> bool {
        self.0.is_read_only()
    }

    fn process_lock(&self) -> Option<Arc<File>> {
        self.0.process_lock()
    }
}
