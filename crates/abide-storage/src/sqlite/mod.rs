//! The SQLite backend. One thread writes and another reads, so that a read never waits for a flush.

mod connect;
mod dump;
mod erase;
mod places;
mod processes;
mod read;
mod rows;
mod salvage;
mod schema;
mod scrub;
mod search;
mod sql;
mod write;
mod writer;

use std::{
    fmt,
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use abide_records::{
    Address, BlobId, ConversationId, ConversationRecord, Entry, MailId, Revision, SubmissionRecord, TaskRecord,
    Timestamp, TreeId,
    storage::{
        Batch, Claims, Due, EntryQuery, History, Holder, Load, Loaded, Mail, MailState, Mailboxes, Order, Page,
        StorageError, Trees, WriteOutcome,
    },
};
use async_trait::async_trait;
use rusqlite::Connection;

use self::{connect::Database, processes::Processes, read::Reader, writer::Writer};
use crate::{
    Items, Survey, Upkeep, WordIndex, WordQuery, Words,
    fault::{Fault, Result},
    worker::{Worker, unblock, unless_hung},
};

/// A store in a SQLite file, which the processes of one machine can share.
///
/// Dropping it does what `close` does, but blocks the thread meanwhile.
pub struct Sqlite {
    path: PathBuf,
    // The reader goes first, so that the writer is the last connection, and removes the sidecars.
    reader: Worker<Reader>,
    writer: Option<Worker<Writer>>,
    lock: Weak<File>,
}

impl Sqlite {
    /// Opens the store at `path`, creating it or bringing its format up to date if need be. Its directory must exist.
    ///
    /// A file that is not a store, or is a store from a newer version, is refused and left as it is.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StorageError> {
        Self::open_with(path.as_ref(), Self::open_to_write).await
    }

    /// Opens an existing store to look at it. Nothing is repaired or changed, and others may write meanwhile.
    pub async fn open_read_only(path: impl AsRef<Path>) -> Result<Self, StorageError> {
        Self::open_with(path.as_ref(), Self::open_to_read).await
    }

    async fn open_with(path: &Path, open: fn(PathBuf) -> Result<Self>) -> Result<Self, StorageError> {
        let owned = path.to_owned();
        unblock(move || open(owned)).await.map_err(|fault| fault.at(path))
    }

    fn open_to_write(path: PathBuf) -> Result<Self> {
        connect::refuse_emptied(&path)?;
        connect::create(&path)?;
        let database = Database::find(&path)?;
        // The reader comes first: it refuses what only the WAL shows to be unusable, and does so without a change.
        let (db, _) = database.connect_reader()?;
        let processes = Processes::of(&database);
        let writer = Writer::open(&database, &processes)?;
        Ok(Self {
            path,
            lock: writer.lock_file(),
            reader: Worker::start("abide-sqlite-read", Reader { db, processes })?,
            writer: Some(Worker::start("abide-sqlite-write", writer)?),
        })
    }

    fn open_to_read(path: PathBuf) -> Result<Self> {
        connect::refuse_emptied(&path)?;
        let database = Database::find(&path)?;
        let (db, version) = database.connect_reader()?;
        if version == 0 {
            return Err(Fault::Missing);
        }
        let reader = Worker::start("abide-sqlite-read", Reader { db, processes: Processes::of(&database) })?;
        Ok(Self { path, reader, writer: None, lock: Weak::new() })
    }

    /// Runs a long read on a connection of its own.
    async fn read_apart<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T, StorageError> {
        let database = self.read(|reader| Ok(reader.db.database.clone())).await?;
        unblock(move || read(&database.connect_reader()?.0)).await.map_err(|fault| fault.at(&self.path))
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T> + Send + 'static,
    ) -> Result<T, StorageError> {
        self.reader.run(|reader| reader.at_one_moment(query)).await.map_err(|fault| fault.at(&self.path))
    }
}

impl fmt::Debug for Sqlite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sqlite").field("path", &self.path).field("read_only", &self.is_read_only()).finish()
    }
}

#[async_trait]
impl Trees for Sqlite {
    async fn write(&self, batch: Arc<Batch>) -> Result<Vec<WriteOutcome>, StorageError> {
        let writer = self.writer.as_ref().ok_or_else(|| Fault::ReadOnly.at(&self.path))?;
        unless_hung(writer.run(move |writer| writer.write(&batch))).await.map_err(|fault| fault.at(&self.path))
    }

    async fn load(&self, load: Load) -> Result<Loaded, StorageError> {
        self.read(move |reader| reader.load(&load)).await
    }

    async fn versions(&self, trees: Vec<TreeId>) -> Result<Vec<u64>, StorageError> {
        self.read(move |reader| reader.versions(&trees)).await
    }

    async fn due(&self, now: Timestamp, page: Page<(Timestamp, TreeId)>) -> Result<Due, StorageError> {
        self.read(move |reader| reader.due(now, page)).await
    }
}

#[async_trait]
impl History for Sqlite {
    async fn entries(&self, query: EntryQuery) -> Result<Vec<Entry>, StorageError> {
        self.read(move |reader| reader.entries(query)).await
    }

    async fn tasks(&self, tree: TreeId, order: Order, page: Page<u64>) -> Result<Vec<TaskRecord>, StorageError> {
        self.read(move |reader| reader.tasks(tree, order, page)).await
    }

    async fn submissions(
        &self,
        tree: TreeId,
        order: Order,
        page: Page<u64>,
    ) -> Result<Vec<SubmissionRecord>, StorageError> {
        self.read(move |reader| reader.submissions(tree, order, page)).await
    }

    async fn conversations(
        &self,
        tree: Option<TreeId>,
        page: Page<ConversationId>,
    ) -> Result<Vec<ConversationRecord>, StorageError> {
        self.read(move |reader| reader.conversations(tree, page)).await
    }

    async fn named(&self, name: String) -> Result<Option<ConversationId>, StorageError> {
        self.read(move |reader| reader.named(&name)).await
    }

    async fn revisions(&self, address: Address, through: u64) -> Result<Vec<Revision>, StorageError> {
        self.read(move |reader| reader.revisions(&address, through)).await
    }

    async fn addresses(&self, conversation: ConversationId) -> Result<Vec<Address>, StorageError> {
        self.read(move |reader| reader.addresses(conversation)).await
    }

    async fn listed(&self, kind: String, page: Page<Address>) -> Result<Vec<(Address, Revision)>, StorageError> {
        self.read(move |reader| reader.listed(&kind, &page)).await
    }

    async fn active_trees(&self, page: Page<(Timestamp, TreeId)>) -> Result<Vec<(Timestamp, TreeId)>, StorageError> {
        self.read(move |reader| reader.active_trees(page)).await
    }

    async fn blob(&self, id: BlobId) -> Result<Option<Arc<[u8]>>, StorageError> {
        self.read(move |reader| reader.blob(id)).await
    }
}

#[async_trait]
impl Mailboxes for Sqlite {
    async fn mailboxes(&self) -> Result<Vec<(TreeId, Holder)>, StorageError> {
        self.read(Reader::mailboxes).await
    }

    async fn mail(&self, tree: TreeId, limit: usize) -> Result<Vec<Mail>, StorageError> {
        self.read(move |reader| reader.mail(tree, limit)).await
    }

    async fn mail_state(&self, tree: TreeId, id: MailId) -> Result<MailState, StorageError> {
        self.read(move |reader| reader.mail_state(tree, id)).await
    }
}

#[async_trait]
impl Claims for Sqlite {
    async fn close(&self) -> Result<(), StorageError> {
        let mut stopped = self.reader.stop().await;
        if let Some(writer) = &self.writer {
            stopped = stopped.and(writer.stop().await);
        }
        stopped.map_err(|fault| fault.at(&self.path))
    }

    fn is_read_only(&self) -> bool {
        self.writer.is_none()
    }

    fn process_lock(&self) -> Option<Arc<File>> {
        self.lock.upgrade()
    }
}

#[async_trait]
impl WordIndex for Sqlite {
    async fn candidates(&self, query: WordQuery) -> Result<Vec<(u64, Entry)>, StorageError> {
        self.read(move |reader| search::candidates(&reader.db, &query)).await
    }

    async fn index(&self, words: Words) -> Result<usize, StorageError> {
        let writer = self.writer.as_ref().ok_or_else(|| Fault::ReadOnly.at(&self.path))?;
        writer.run(move |writer| writer.index(words)).await.map_err(|fault| fault.at(&self.path))
    }
}

#[async_trait]
impl Upkeep for Sqlite {
    async fn dump(&self, items: Items) -> Result<(), StorageError> {
        self.read_apart(move |db| dump::dump(db, &items)).await
    }

    async fn salvage(&self, items: Items) -> Result<Vec<String>, StorageError> {
        self.read_apart(move |db| salvage::salvage(db, &items)).await
    }

    async fn survey(&self) -> Result<Survey, StorageError> {
        self.read(Reader::survey).await
    }

    async fn verify(&self) -> Result<(), StorageError> {
        self.read_apart(dump::verify).await
    }

    async fn scrub(&self) -> Result<(), StorageError> {
        let writer = self.writer.as_ref().ok_or_else(|| Fault::ReadOnly.at(&self.path))?;
        let scrub = async {
            let database = writer.run(Writer::database).await?;
            unblock(move || scrub::scrub(&database)).await
        };
        scrub.await.map_err(|fault| fault.at(&self.path))
    }
}
