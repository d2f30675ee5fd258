//! OpenAI's chat API over a local model, or in front of another server. `docs/serving.md` describes
//! the routes.
//!
//! One thread speaks HTTP. For a local model, a small pool retrieves and tokenizes, and the calling
//! thread decodes every open request in one batch. For another server, each request has a thread.

mod connection;
mod decoder;
mod layouts;
mod local;
mod proxy;
mod request;
mod response;
mod routes;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use self::connection::{Listener, PendingReply};
use self::decoder::{Places, Queue};
pub(crate) use self::layouts::Layout;
use self::local::LocalModel;
pub(crate) use self::proxy::Proxy;
pub(crate) use self::routes::{Access, ApiKey};
use self::routes::{App, Backend};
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
    /// Requests that are answered at once.
    pub batch: usize,
    /// Further requests that may wait.
    pub queue: usize,
    /// How long a client may take to send a request, or go without reading.
    pub client_timeout: Duration,
}

pub(crate) struct Server {
    socket: TcpListener,
    limits: Limits,
}

impl Server {
    pub fn bind(host: &str, port: u16, limits: Limits) -> Result<Self> {
        let socket = TcpListener::bind((host, port)).map_err(|cause| {
            Error::Input(format!("cannot listen on {host}:{port}: {cause}; see --host and --port"))
        })?;
        Ok(Self { socket, limits })
    }

    pub fn is_loopback(&self) -> Result<bool> {
        Ok(self.socket.local_addr().map_err(failure)?.ip().is_loopback())
    }

    /// Serves until Ctrl-C or SIGTERM. With `has_start`, a run's starting model is served too.
    pub fn run_model(
        self,
        answerer: Answerer,
        has_start: bool,
        access: Access,
        layouts: Vec<Layout>,
    ) -> Result<()> {
        let Answerer { model, prompts, interpreter, searching } = answerer;
        let (names, searches) =
            (local::names(&prompts.settings.model, has_start), searching.is_some());
        let (queue, decoder) = Queue::open(model, searching, self.limits.batch);
        let backend =
            Backend::Local(Arc::new(LocalModel { prompts, interpreter, queue, names, searches }));
        let http = std::thread::spawn(move || self.run(backend, access, layouts));
        decoder.run();
        http.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Serves until Ctrl-C or SIGTERM.
    pub fn run_proxy(mut self, proxy: Proxy, access: Access, layouts: Vec<Layout>) -> Result<()> {
        self.limits.batch = proxy.endpoint.concurrency;
        let turns = Arc::new(Semaphore::new(self.limits.batch));
        self.run(Backend::Proxy(Arc::new(proxy), turns), access, layouts)
    }

    fn run(self, backend: Backend, access: Access, layouts: Vec<Layout>) -> Result<()> {
        let Self { socket, limits } = self;
        let (places, started) =
            (Places::new(limits.batch + limits.queue), jiff::Timestamp::now().as_second());
        let app = App { backend, places, access, layouts: layouts.into(), started };
        let runtime = (tokio::runtime::Builder::new_current_thread().enable_all())
            .max_blocking_threads(PREPARERS)
            .build()
            .map_err(failure)?;
        let served = runtime.block_on(serve(socket, app, limits));
        // This drops any queue, which ends its decoder.
        runtime.shutdown_background();
        served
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
