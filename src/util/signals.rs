//! Ctrl-C and SIGTERM. They end the process at once, except that training first saves its step,
//! and the server finishes its requests. A second signal never waits.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::{Error, Result};

static ENDS_AT_ONCE: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| Arc::new(true.into()));
static IS_ASKED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// For the command line. A program that uses the library keeps its signals to itself.
pub(crate) fn listen() -> Result<()> {
    let register = |signal| {
        flag::register_conditional_default(signal, Arc::clone(&ENDS_AT_ONCE))?;
        flag::register(signal, Arc::clone(&ENDS_AT_ONCE))?;
        flag::register(signal, Arc::clone(&IS_ASKED)).map(drop)
    };
    let registered = [SIGINT, SIGTERM].into_iter().try_for_each(register);
    registered.map_err(|cause| Error::Failed(format!("cannot listen for Ctrl-C: {cause}")))
}

/// While it lives, the first signal only asks to stop.
pub(crate) struct GracefulStop(());

impl GracefulStop {
    pub fn begin() -> Self {
        ENDS_AT_ONCE.store(false, Ordering::SeqCst);
        Self(())
    }

    pub fn is_asked(&self) -> bool {
        IS_ASKED.load(Ordering::SeqCst)
    }
}

impl Drop for GracefulStop {
    fn drop(&mut self) {
        ENDS_AT_ONCE.store(true, Ordering::SeqCst);
    }
}
