//! OpenAI's chat API over one model. `docs/serving.md` describes the routes.
//!
//! One thread speaks HTTP, a small pool retrieves and tokenizes, and the calling thread decodes
//! every open request in one batch.

mod access;
mod completion;
mod connection;
mod decoder;
mod refusal;
mod request;
mod routes;
mod transcript;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use self::access::Access;
pub(crate) use self::access::ApiKey;
use self::connection::{Listener, PendingReply};
use self::decoder::Queue;
use self::routes::App;
pub(crate) use self::routes::Models;
use crate::answer::Answerer;
use crate::util::console::{note, print};
use crate::util::signals::GracefulStop;
use crate::{Error, Result};

/// How long open requests may go on once the server is told to stop.
const GRACE: Duration = Duration::from_secs(5);
/// Threads that retrieve and tokenize.
const PREPARERS: usize = 8;
/// Connections beyond those of running and waiting requests: idle ones, and those still sending.
const SPARE_CONNECTIONS: usize = 512;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// Requests that are decoded together.
    pub batch: usize,
    /// Further requests that may wait.
    pub queue: usize,
    /// How long a client may take to send a request, or go without reading.
    pub client_timeout: Duration,
}

pub(crate) struct Server {
    socket: TcpListener,
    access: Access,
    limits: Limits,
}

impl Server {
    pub fn bind(host: &str, port: u16, key: Option<ApiKey>, limits: Limits) -> Result<Self> {
        let socket = TcpListener::bind((host, port)).map_err(|cause| {
            Error::Input(format!("cannot listen on {host}:{port}: {cause}; see --host and --port"))
        })?;
        let is_loopback = socket.local_addr().map_err(failure)?.ip().is_loopback();
        let access = match key {
            Some(key) => Access::Key(key),
            None if is_loopback => Access::Local,
            None => {
                note("warning: anyone who can reach this machine can use the model; see --api-key");
                Access::Open
            }
        };
        Ok(Self { socket, access, limits })
    }

    /// Serves until Ctrl-C or SIGTERM.
    pub fn run(self, answerer: Answerer, models: Models) -> Result<()> {
        let Self { socket, access, limits } = self;
        let Answerer { engine, prompts, interpreter } = answerer;
        let (queue, decoder) = Queue::open(engine, prompts.chat.clone(), limits);
        let app = App { prompts: Arc::new(prompts), interpreter, models, queue, access };
        let runtime = (tokio::runtime::Builder::new_current_thread().enable_all())
            .max_blocking_threads(PREPARERS)
            .build()
            .map_err(failure)?;
        let http = std::thread::spawn(move || {
            let served = runtime.block_on(serve(socket, app, limits));
            // This drops the queue, which ends the decoder.
            runtime.shutdown_background();
            served
        });
        decoder.run();
        http.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

async fn serve(socket: TcpListener, app: App, limits: Limits) -> Result<()> {
    let stop = Arc::new(GracefulStop::begin());
    let address = socket.local_addr().map_err(failure)?;
    let connections = limits.batch + limits.queue + SPARE_CONNECTIONS;
    let listener = Listener::new(socket, connections, limits.client_timeout).map_err(failure)?;
    let service = routes::router(app).into_make_service_with_connect_info::<PendingReply>();
    let server = axum::serve(listener, service).with_graceful_shutdown(asked(Arc::clone(&stop)));
    let server = tokio::spawn(server.into_future());
    print(&format!("http://{address}"))?;
    note("Open that address for the page; the API is under /v1. Ctrl-C stops the server.");
    asked(stop).await;
    if tokio::time::timeout(GRACE, server).await.is_err() {
        note("Stopped with some requests unfinished.");
    }
    Ok(())
}

async fn asked(stop: Arc<GracefulStop>) {
    while !stop.is_asked() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

fn failure(cause: std::io::Error) -> Error {
    Error::Failed(format!("the server could not start: {cause}"))
}
