//! Why a call failed.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Once;

/// The result of every fallible call in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. The message says what to do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A wrong call or bad input. The command line exits with 2.
    #[error("{0}")]
    Input(String),
    /// A fault outside the input, such as a failed download. The command line exits with 1.
    #[error("{0}")]
    Failed(String),
    /// A threshold of `eval --require` was missed. The command line exits with 3.
    #[error("required, and not met: {0}")]
    Unmet(String),
    /// A file could not be written. The command line exits with 1.
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: std::io::Error },
}

impl Error {
    pub(crate) fn exit_code(&self) -> u8 {
        match self {
            Self::Input(_) => 2,
            Self::Unmet(_) => 3,
            Self::Failed(_) | Self::Write { .. } => 1,
        }
    }

    /// For `map_err` on reading a file that the user named.
    pub(crate) fn reading<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> Self {
        move |cause| Self::Input(format!("cannot read {}: {cause}", path.display()))
    }

    /// For `map_err` on writing a file.
    pub(crate) fn writing(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |source| Self::Write { path: path.to_owned(), source }
    }
}

impl From<kr1_engine::Error> for Error {
    fn from(error: kr1_engine::Error) -> Self {
        match error {
            kr1_engine::Error::Failed(message) => Self::Failed(message),
            refused => Self::Input(refused.to_string()),
        }
    }
}

/// For libraries that panic on damaged files: the call's result, or `None` if it panics, which then
/// prints nothing. Any other panic, on any thread, goes to the hook that was there before.
pub(crate) fn catch_panic<T>(call: impl FnOnce() -> T) -> Option<T> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_GUARDED.get() {
                earlier(info);
            }
        }));
    });
    IS_GUARDED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(call));
    IS_GUARDED.set(false);
    outcome.ok()
}
