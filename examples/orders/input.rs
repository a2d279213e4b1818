//! A file's lines, read no faster than the pipeline takes them.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
    sync::{Arc, Mutex},
    task::Poll,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use streambind::{Bytes, Stream};
use tokio::sync::{mpsc, oneshot};

const MAX_LINE_BYTES: u64 = 1 << 20;

/// How many lines were read, and why no more.
type Outcome = (u64, io::Result<()>);

#[derive(Clone)]
pub(crate) struct Input(Arc<Mutex<mpsc::Receiver<Bytes>>>);

impl Input {
    /// Reads on a thread of its own, so that a slow disk holds up no handler.
    pub(crate) fn open(path: &Path) -> io::Result<(Self, oneshot::Receiver<Outcome>)> {
        let file = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(File::open(path)?);
        let (lines, receiver) = mpsc::channel(256);
        let (done, outcome) = oneshot::channel();
        std::thread::spawn(move || {
            let mut count = 0;
            let result = read(BufReader::new(LineFeeds(file)), |line| {
                count += 1;
                lines.blocking_send(line).map_err(io::Error::other)
            });
            let _ = done.send((count, result));
        });
        Ok((Self(Arc::new(Mutex::new(receiver))), outcome))
    }

    /// The lines that are not blank.
    pub(crate) fn lines(self) -> impl Stream<Item = Bytes> {
        futures_util::stream::poll_fn(move |cx| {
            self.0.lock().map_or(Poll::Ready(None), |mut lines| lines.poll_recv(cx))
        })
    }
}

fn read(mut file: impl BufRead, mut send: impl FnMut(Bytes) -> io::Result<()>) -> io::Result<()> {
    let mut line = Vec::new();
    let mut count = 0u64;
    loop {
        line.clear();
        match file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64 {
            0 => return Ok(()),
            MAX_LINE_BYTES => {
                return Err(io::Error::other(format!(
                    "the line after {count} orders is over 1 MB; put each order on a line of its own"
                )));
            }
            _ if line.trim_ascii().is_empty() => {}
            _ => {
                count += 1;
                send(Bytes::copy_from_slice(line.trim_ascii()))?;
            }
        }
    }
}

/// Makes a carriage return end a line too.
struct LineFeeds<R>(R);

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        buffer[..count].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        Ok(count)
    }
}
