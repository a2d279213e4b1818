//! What outlives the process.
//!
//! Changes are queued in the order in which the broker made them. One thread commits all that are
//! queued at a time, with one sync, so the store always holds some earlier state of the broker.

mod directory;
mod format;
mod tables;
mod writer;

use std::{
    future::poll_fn,
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    task::{Context, Poll, Waker},
    thread::JoinHandle,
    time::Duration,
};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, RwLock};
use rangemap::RangeSet;
use redb::{Database, ReadTransaction, ReadableDatabase};
use streambind_exchanges::declaration::{self, Arguments};
use streambind_runtime::binder::{BinderError, ErrorKind};
use tokio_util::sync::CancellationToken;

use crate::{
    agenda::{NEVER, Time},
    node::Delayed,
    queue::enlist,
    run::Run,
};

/// A queue's id, and a priority.
pub(crate) type LogId = (u64, u8);

/// When a delayed message is due, and its number.
pub(crate) type DelayKey = (Time, u64);

/// The number of a commit.
pub(crate) type Ticket = u64;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Where the messages of one [`LogId`] stand.
#[derive(Clone, Default)]
pub(crate) struct Log {
    pub(crate) end: u64,
    /// Those below this number may have been delivered.
    pub(crate) seen: u64,
    pub(crate) settled: RangeSet<u64>,
}

impl Log {
    pub(crate) fn waiting(&self) -> usize {
        self.settled.gaps(&(0..self.end)).map(|gap| (gap.end - gap.start) as usize).sum()
    }
}

pub(crate) enum Record {
    Exchange(declaration::Exchange),
    Queue { id: u64, declared: declaration::Queue, retention: Option<Duration> },
    Binding { queue: u64, exchange: String, key: String, arguments: Arguments },
}

/// What a store has when it is opened.
pub(crate) struct Contents {
    /// A queue comes before its bindings.
    pub(crate) records: Vec<Record>,
    /// By queue, and in order of priority.
    pub(crate) logs: HashMap<u64, Vec<(u8, Log)>>,
}

pub(crate) enum Change {
    /// With when it came, if it is retained.
    Append(LogId, Run, Time),
    Settle {
        log: LogId,
        numbers: Range<u64>,
        is_retained: bool,
    },
    /// Removes the settled messages that came before a time.
    Prune(LogId, Time),
    /// Has the retained messages wait again that came from a time on.
    Unsettle(LogId, Time),
    Seen(LogId, u64),
    Delay(Time, Delayed),
    Release(DelayKey),
    Declare(Record),
    DeleteQueue(u64),
    DeleteExchange(String),
}

pub(crate) struct Store {
    shared: Arc<Shared>,
    writer: Mutex<Option<JoinHandle<()>>>,
}

/// Between the store and its thread.
struct Shared {
    directory: PathBuf,
    /// Locked for writing only to compact or close it.
    database: RwLock<Option<Database>>,
    journal: Mutex<Journal>,
    work: Condvar,
    synced: AtomicU64,
    progress: Condvar,
    /// How much of the disk is to stay free, and whether less is.
    reserve: AtomicU64,
    is_short: AtomicBool,
    /// Why nothing more is written, which may just be that it is closed.
    end: OnceLock<BinderError>,
    ended: CancellationToken,
}

struct Journal {
    changes: Vec<Change>,
    /// That of the commit that will take them.
    ticket: Ticket,
    /// Those that wait for a commit, or for room.
    waiting: Vec<Waker>,
    is_closing: bool,
}

impl Store {
    /// It blocks.
    pub(crate) fn open(path: &Path) -> Result<(Arc<Self>, Contents), BinderError> {
        let open = || -> Result<_, Failure> {
            let (lock, database) = directory::open(path)?;
            let (tables, contents) = tables::Tables::open(&database)?;
            let shared = Arc::new(Shared {
                directory: path.to_owned(),
                database: Some(database).into(),
                journal: Mutex::new(Journal {
                    changes: Vec::new(),
                    ticket: 1,
                    waiting: Vec::new(),
                    is_closing: false,
                }),
                work: Condvar::new(),
                synced: AtomicU64::new(0),
                progress: Condvar::new(),
                reserve: AtomicU64::new(0),
                is_short: AtomicBool::new(false),
                end: OnceLock::new(),
                ended: CancellationToken::new(),
            });
            let writer = writer::spawn(shared.clone(), tables, lock)?;
            Ok((Arc::new(Self { shared, writer: Some(writer).into() }), contents))
        };
        open().map_err(|why| {
            BinderError::new(
                ErrorKind::Fatal,
                format!("cannot open the store in `{}`: {why}", path.display()),
            )
        })
    }

    /// Queues a change, and returns the ticket of its commit.
    pub(crate) fn write(&self, change: Change) -> Ticket {
        let mut journal = self.shared.journal.lock();
        if self.shared.end.get().is_some() {
            return Ticket::MAX;
        }
        if journal.changes.is_empty() {
            self.shared.work.notify_one();
        }
        journal.changes.push(change);
        journal.ticket
    }

    /// That of the commit that completes all changes so far.
    pub(crate) fn ticket(&self) -> Ticket {
        let journal = self.shared.journal.lock();
        match self.shared.end.get() {
            Some(_) => Ticket::MAX,
            None => journal.ticket - u64::from(journal.changes.is_empty()),
        }
    }

    #[inline]
    pub(crate) fn has_synced(&self, ticket: Ticket) -> bool {
        self.shared.synced.load(Ordering::SeqCst) >= ticket
    }

    pub(crate) fn poll_synced(
        &self,
        cx: &Context<'_>,
        ticket: Ticket,
    ) -> Poll<Result<(), BinderError>> {
        self.poll_until(cx, || self.has_synced(ticket))
    }

    pub(crate) async fn synced(&self, ticket: Ticket) -> Result<(), BinderError> {
        poll_fn(|cx| self.poll_synced(cx, ticket)).await
    }

    /// Ready while the disk has its reserve.
    #[inline]
    pub(crate) fn poll_room(&self, cx: &Context<'_>) -> Poll<Result<(), BinderError>> {
        self.poll_until(cx, || self.shortage().is_none())
    }

    #[inline]
    fn poll_until(
        &self,
        cx: &Context<'_>,
        holds: impl Fn() -> bool,
    ) -> Poll<Result<(), BinderError>> {
        if !holds() {
            let mut journal = self.shared.journal.lock();
            if !holds() {
                self.check()?;
                enlist(&mut journal.waiting, cx);
                return Poll::Pending;
            }
        }
        Poll::Ready(Ok(()))
    }

    pub(crate) fn set_reserve(&self, bytes: usize) {
        self.shared.reserve.store(bytes as u64, Ordering::SeqCst);
        self.shared.look_at_disk();
    }

    #[inline]
    pub(crate) fn shortage(&self) -> Option<String> {
        self.shared.is_short.load(Ordering::SeqCst).then(|| {
            let path = self.shared.directory.display();
            format!("the disk of `{path}` is nearly full; make room, or lower `memory.binder.disk-reserve`")
        })
    }

    pub(crate) fn check(&self) -> Result<(), BinderError> {
        self.shared.end.get().cloned().map_or(Ok(()), Err)
    }

    pub(crate) async fn failed(&self) -> BinderError {
        self.shared.ended.cancelled().await;
        self.check().expect_err("the cause is set first")
    }

    /// The messages that were written together with the first from `number` on.
    pub(crate) fn read_chunk(&self, log: LogId, number: u64) -> Vec<(Time, Run)> {
        self.read(|reading| tables::read_chunk(reading, log, number)).unwrap_or_default()
    }

    /// Up to `most` that are due, and when the next is.
    pub(crate) fn read_delayed(&self, now: Time, most: usize) -> (Vec<(DelayKey, Delayed)>, Time) {
        self.read(|reading| tables::read_delayed(reading, now, most)).unwrap_or((Vec::new(), NEVER))
    }

    /// With all changes so far. It blocks.
    pub(crate) fn read_log(&self, log: LogId) -> Log {
        let (ticket, mut journal) = (self.ticket(), self.shared.journal.lock());
        self.shared
            .progress
            .wait_while(&mut journal, |_| !self.has_synced(ticket) && self.check().is_ok());
        drop(journal);
        self.read(|reading| tables::read_log(reading, log)).unwrap_or_default()
    }

    /// A failure ends the store, so that nothing is written on account of what is missing.
    fn read<T>(&self, read: impl FnOnce(&ReadTransaction) -> Result<T, Failure>) -> Option<T> {
        let database = self.shared.database.read();
        let reading = database.as_ref()?.begin_read().map_err(Failure::from);
        reading
            .and_then(|reading| read(&reading))
            .map_err(|why| self.shared.fail("read", &why))
            .ok()
    }

    /// Commits what is queued, and lets go of the directory. It blocks.
    pub(crate) fn close(&self) -> Result<(), BinderError> {
        self.shared.journal.lock().is_closing = true;
        self.shared.work.notify_one();
        let mut writer = self.writer.lock();
        let _ = writer.take().map(JoinHandle::join);
        self.check()
            .or_else(|end| if end.kind() == ErrorKind::Transient { Ok(()) } else { Err(end) })
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

impl Shared {
    fn fail(&self, verb: &str, why: &Failure) {
        let message = format!("cannot {verb} the store in `{}`: {why}", self.directory.display());
        self.finish(BinderError::new(ErrorKind::Unknown, message));
    }

    fn finish(&self, cause: BinderError) {
        let _ = self.end.set(cause);
        self.ended.cancel();
        self.work.notify_one();
        self.wake();
    }

    fn wake(&self) {
        let waiting = std::mem::take(&mut self.journal.lock().waiting);
        self.progress.notify_all();
        waiting.into_iter().for_each(Waker::wake);
    }

    fn look_at_disk(&self) {
        let reserve = self.reserve.load(Ordering::SeqCst);
        let is_short = fs4::available_space(&self.directory).is_ok_and(|free| free < reserve);
        if self.is_short.swap(is_short, Ordering::SeqCst) != is_short {
            self.wake();
        }
    }
}
