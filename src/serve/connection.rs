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
    patience: Duration,
}

impl Listener {
    pub fn new(socket: std::net::TcpListener, most: usize, patience: Duration) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let places = Arc::new(Semaphore::new(most));
        Ok(Self { socket: TcpListener::from_std(socket)?, places, patience })
    }
}

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let place = Arc::clone(&self.places).acquire_owned().await.expect("it is never closed");
        let (stream, address) = axum::serve::Listener::accept(&mut self.socket).await;
        // Otherwise tokens are only sent a little later.
        let _ = stream.set_nodelay(true);
        let connection = Connection {
            stream,
            patience: self.patience,
            deadline: Box::pin(sleep(self.patience)),
            debts: Arc::new(()),
            is_unread: false,
            is_closing: false,
            _place: place,
        };
        (connection, address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

/// Lets a handler say that its client is waiting for the server, not the other way round.
#[derive(Clone)]
pub(super) struct Owed(Weak<()>);

impl Owed {
    /// The client may be silent for as long as the result is kept.
    pub fn until_dropped(&self) -> impl Send + use<> {
        self.0.upgrade()
    }
}

impl Connected<IncomingStream<'_, Listener>> for Owed {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        Self(Arc::downgrade(&stream.io().debts))
    }
}

/// Only our own writing moves the deadline, so a request sent a byte at a time cannot outlast it.
pub(super) struct Connection {
    stream: TcpStream,
    patience: Duration,
    deadline: Pin<Box<Sleep>>,
    /// Shared while a reply is [`Owed`].
    debts: Arc<()>,
    /// Whether the last write found the client's buffers full.
    is_unread: bool,
    is_closing: bool,
    _place: OwnedSemaphorePermit,
}

impl Connection {
    fn allow(&mut self, time: Duration, context: &mut Context) {
        self.deadline.as_mut().reset(Instant::now() + time);
        // Polled so that it wakes the connection's task.
        let _ = self.deadline.as_mut().poll(context);
    }

    fn check_deadline(&mut self, context: &mut Context) -> io::Result<()> {
        if self.deadline.as_mut().poll(context).is_ready() {
            if Arc::strong_count(&self.debts) == 1 || self.is_unread || self.is_closing {
                return Err(io::ErrorKind::TimedOut.into());
            }
            self.allow(self.patience, context);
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
        this.is_unread = written.is_pending();
        match written {
            Poll::Ready(_) => this.allow(this.patience, context),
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
            self.allow(LINGER, context);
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
    fn a_client_that_is_owed_a_reply_may_be_silent_but_must_read() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let _client = std::net::TcpStream::connect(socket.local_addr().unwrap()).unwrap();
            let patience = Duration::from_millis(10);
            let (mut connection, _) = Listener::new(socket, 1, patience).unwrap().accept().await;
            let _debt = Owed(Arc::downgrade(&connection.debts)).until_dropped();
            let mut connection = Pin::new(&mut connection);

            let read = poll_fn(|it| connection.as_mut().poll_read(it, &mut ReadBuf::new(&mut [0])));
            assert!(tokio::time::timeout(5 * patience, read).await.is_err());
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
