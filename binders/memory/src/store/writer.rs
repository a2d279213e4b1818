//! The thread that commits, and gives space back.

use std::{
    fs::File,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::Ordering},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use redb::CompactionMode;
use streambind_runtime::binder::{BinderError, ErrorKind};

use super::{Change, Failure, Shared, directory::DATA, tables::Tables};

/// How often the disk's free space and the file's are looked at; the first also after this many bytes.
const LOOK: (Duration, u64) = (Duration::from_secs(1), 4 << 20);

/// How many looks in a row must find the file mostly empty.
const PATIENCE: u32 = 2;

/// Less than this is not worth giving back.
const SLACK: u64 = 8 << 20;

/// All else waits while the file is compacted, so it must hold no more than this.
const MAX_MOVED: u64 = 256 << 20;

pub(super) fn spawn(shared: Arc<Shared>, tables: Tables, lock: File) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name("streambind-store".into()).spawn(move || {
        let mut writer = Writer { shared: &shared, tables, roomy_looks: 0, compacted: (0, 0) };
        let ran = catch_unwind(AssertUnwindSafe(|| writer.run()));
        let database = shared.database.write().take();
        let closed = database.map_or(Ok(()), |database| database.close().map_err(Failure::from));
        match ran.unwrap_or_else(|_| Err("its thread panicked".into())).and(closed) {
            Ok(()) => shared.finish(BinderError::new(ErrorKind::Transient, "the store is closed")),
            Err(why) => shared.fail("write to", &why),
        }
        shared.journal.lock().changes.clear();
        drop(lock);
    })
}

struct Writer<'a> {
    shared: &'a Shared,
    tables: Tables,
    roomy_looks: u32,
    /// The file's length and its contents' after it was last compacted.
    compacted: (u64, u64),
}

impl Writer<'_> {
    fn run(&mut self) -> Result<(), Failure> {
        let shared = self.shared;
        let (mut changes, mut look, mut bytes_at_look) =
            (Vec::new(), Instant::now() + LOOK.0, self.tables.bytes);
        loop {
            let mut journal = shared.journal.lock();
            if journal.changes.is_empty() && !journal.is_closing {
                shared.work.wait_until(&mut journal, look);
            }
            if shared.end.get().is_some() {
                return Ok(());
            }
            std::mem::swap(&mut changes, &mut journal.changes);
            let (ticket, is_last) = (journal.ticket, journal.is_closing);
            let has_work = !changes.is_empty() || is_last;
            journal.ticket += u64::from(has_work);
            drop(journal);
            if has_work {
                self.commit(&changes, is_last)?;
                shared.synced.store(ticket, Ordering::SeqCst);
                shared.wake();
                changes.clear();
            }
            if is_last {
                return if self.tables.bytes < SLACK && self.is_roomy()? {
                    self.compact()
                } else {
                    Ok(())
                };
            }
            let is_time = Instant::now() >= look;
            if is_time {
                self.roomy_looks = if self.is_roomy()? { self.roomy_looks + 1 } else { 0 };
                if self.roomy_looks >= PATIENCE {
                    self.compact()?;
                }
                look = Instant::now() + LOOK.0;
            }
            if is_time || self.tables.bytes >= bytes_at_look + LOOK.1 {
                shared.look_at_disk();
                bytes_at_look = self.tables.bytes;
            }
        }
    }

    fn commit(&mut self, changes: &[Change], is_last: bool) -> Result<(), Failure> {
        let database = self.shared.database.read();
        self.tables.commit(database.as_ref().expect("this thread closes it"), changes, is_last)
    }

    fn file_length(&self) -> io::Result<u64> {
        Ok(self.shared.directory.join(DATA).metadata()?.len())
    }

    fn is_roomy(&self) -> io::Result<bool> {
        let (length, bytes) = (self.file_length()?, self.tables.bytes);
        let has_changed = length > self.compacted.0 + SLACK || bytes < self.compacted.1 / 3 * 2;
        // On a full disk nothing goes on until the space is back.
        let is_worth_it = match self.shared.is_short.load(Ordering::SeqCst) {
            true => length > bytes + bytes / 2 + SLACK,
            false => length > 4 * bytes + SLACK && bytes < MAX_MOVED,
        };
        Ok(has_changed && is_worth_it)
    }

    fn compact(&mut self) -> Result<(), Failure> {
        if let Some(database) = &mut *self.shared.database.write() {
            database.compact(CompactionMode::Balanced)?;
        }
        (self.compacted, self.roomy_looks) = ((self.file_length()?, self.tables.bytes), 0);
        Ok(())
    }
}
