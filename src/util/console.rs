//! Results go to standard output; notes and progress go to standard error.

use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use super::escape;
use crate::{Error, Result};

/// How often progress is written where standard error is a file or a pipe.
const LOG_INTERVAL: Duration = Duration::from_secs(30);

static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// For the ranks after the first, which would only repeat it.
#[cfg(feature = "mpi")]
pub(crate) fn set_quiet(is_quiet: bool) {
    IS_QUIET.store(is_quiet, Ordering::Relaxed);
}

pub(crate) fn note(text: &str) {
    if IS_QUIET.load(Ordering::Relaxed) {
        return;
    }
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{}", escape::terminal(text));
}

pub(crate) fn print(text: &str) -> Result<()> {
    print_with(|out| writeln!(out, "{}", escape::terminal(text.trim_end())))
}

/// A reader that has seen enough, such as `head`, is no failure.
pub(crate) fn print_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if IS_QUIET.load(Ordering::Relaxed) {
        return Ok(());
    }
    match write(&mut io::stdout().lock()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(Error::writing(Path::new("standard output"))),
    }
}

/// A bar with the time left, or a line now and then where a bar cannot be drawn.
pub(crate) struct Progress {
    bar: ProgressBar,
    logged: Instant,
}

impl Progress {
    pub fn new(label: &str, total: usize) -> Self {
        let style =
            ProgressStyle::with_template("{prefix} {wide_bar} {pos}/{len}, {eta} left {msg}")
                .expect("the template is valid");
        let bar =
            ProgressBar::new(total as u64).with_style(style).with_prefix(escape::terminal(label));
        bar.tick();
        Self { bar, logged: Instant::now() }
    }

    pub fn advance(&mut self, count: usize, status: &str) {
        let bar = &self.bar;
        bar.set_message(escape::terminal(status));
        bar.inc(count as u64);
        if bar.is_hidden() && self.logged.elapsed() >= LOG_INTERVAL {
            let (done, total) = (bar.position(), bar.length().unwrap_or(0));
            let line = format!(
                "{} {done}/{total}, {} left {status}",
                bar.prefix(),
                HumanDuration(bar.eta())
            );
            note(line.trim_end());
            self.logged = Instant::now();
        }
    }

    pub fn note(&self, text: &str) {
        self.bar.suspend(|| note(text));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
