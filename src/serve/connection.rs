//! Bounds how many connections are open, and how long a client may keep one waiting.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, Sleep, sleep};

/// How long a closing connection goes on discarding what the client sends.
const LINGER: Duration = Duration::from_secs(2);

pub(super) struct Listener {
    socket: TcpListener,
    places: Arc<Semaphore>,
    client_timeout: Duration,
}

impl Listener {
    pub fn new(
        socket: std::net::TcpListener,
        most: usize,
        client_timeout: Duration,
    ) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let places = Arc::new(Semaphore::new(most));
        Ok(Self { socket: TcpListener::from_std(socket)?, places, client_timeout })
    }
}

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let place = Arc::clone(&self.places).acquire_owned().await.expect("it is never closed");
        let (stream, address) = axum::serve::Listener::accept(&mut self.socket).await;
        // Sends each token at once. If it fails, tokens only arrive a little later.
        let _ = stream.set_nodelay(true);
        let connection = Connection {
            stream,
            client_timeout: self.client_timeout,
            deadline: Box::pin(sleep(self.client_timeout)),
            pending_replies: Arc::new(()),
            is_blocked: false,
            is_closing: false,
            _permit: place,
        };
        (connection, address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

/// Lets a handler suspend the client's timeout while the server is working on its reply.
#[derive(Clone)]
pub(super) struct PendingReply(Weak<()>);

impl PendingReply {
    /// The timeout is suspended until the returned guard is dropped.
    pub fn until_dropped(&self) -> impl Send + use<> {
        self.0.upgrade()
    }
}

impl Connected<IncomingStream<'_, Listener>> for PendingReply {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        Self(Arc::downgrade(&stream.io().pending_replies))
    }
}

/// A socket with a deadline. Writing to the client extends the deadline and reading does not, so
/// a client cannot hold the connection by sending its request a byte at a time.
pub(super) struct Connection {
    stream: TcpStream,
    client_timeout: Duration,
    deadline: Pin<Box<Sleep>>,
    /// Each guard of a [`PendingReply`] holds a clone, so a count above 1 means a reply is under way.
    pending_replies: Arc<()>,
    /// Whether the last write blocked because the client is not reading.
    is_blocked: bool,
    is_closing: bool,
    /// Dropping it lets the listener accept another connection.
    _permit: OwnedSemaphorePermit,
}

impl Connection {
    fn extend_deadline(&mut self, time: Duration, context: &mut Context) {
        self.deadline.as_mut().reset(Instant::now() + time);
        // Polled so that it wakes the connection's task.
        let _ = self.deadline.as_mut().poll(context);
    }

    fn check_deadline(&mut self, context: &mut Context) -> io::Result<()> {
        if self.deadline.as_mut().poll(context).is_ready() {
            let awaits_reply = Arc::strong_count(&self.pending_replies) > 1;
            if !awaits_reply || self.is_blocked || self.is_closing {
                return Err(io::ErrorKind::TimedOut.into());
            }
            self.extend_deadline(self.client_timeout, context);
        }
        Ok(())
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.check_deadline(context)?;
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        let written = Pin::new(&mut this.stream).poll_write(context, bytes);
        this.is_blocked = written.is_pending();
        match written {
            Poll::Ready(_) => this.extend_deadline(this.client_timeout, context),
            Poll::Pending => this.check_deadline(context)?,
        }
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    /// Closing with input unread resets the connection, and a client that is still sending a body
    /// would never see why it was refused.
    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        if !self.is_closing {
            ready!(Pin::new(&mut self.stream).poll_shutdown(context))?;
            self.is_closing = true;
            self.extend_deadline(LINGER, context);
        }
        let mut discarded = [0; 1 << 14];
        loop {
            let mut buffer = ReadBuf::new(&mut discarded);
            ready!(self.as_mut().poll_read(context, &mut buffer))?;
            if buffer.filled().is_empty() {
                return Poll::Ready(Ok(()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use axum::serve::Listener as _;

    use super::*;

    #[test]
    fn a_client_that_awaits_a_reply_may_be_silent_but_must_read() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let _client = std::net::TcpStream::connect(socket.local_addr().unwrap()).unwrap();
            let client_timeout = Duration::from_millis(10);
            let (mut connection, _) =
                Listener::new(socket, 1, client_timeout).unwrap().accept().await;
            let _pending =
                PendingReply(Arc::downgrade(&connection.pending_replies)).until_dropped();
            let mut connection = Pin::new(&mut connection);

            let read = poll_fn(|it| connection.as_mut().poll_read(it, &mut ReadBuf::new(&mut [0])));
            assert!(tokio::time::timeout(5 * client_timeout, read).await.is_err());
            let fault = loop {
                let write = poll_fn(|it| connection.as_mut().poll_write(it, &[0; 1 << 16]));
                if let Err(fault) = write.await {
                    break fault;
                }
            };
            assert_eq!(fault.kind(), io::ErrorKind::TimedOut);
        });
    }
}
