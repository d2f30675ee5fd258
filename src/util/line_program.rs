//! Another program, which answers each line on its standard input with a line on its standard output.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use crate::Error;

/// A longer line arrives in pieces.
const MAX_LINE_BYTES: u64 = 1 << 20;
/// How long a program has to end by itself once its input is closed.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) enum Fault {
    /// It closed its output, and if there is a status, it has ended.
    Closed(Option<ExitStatus>),
    Silent,
    /// A line that nothing had asked for, which would put every later answer out of step.
    Unasked(String),
}

impl Fault {
    /// Completes "the program ...". `flag` sets the `timeout`.
    pub fn problem(&self, timeout: Duration, flag: &str) -> String {
        match self {
            Self::Closed(Some(status)) => format!("ended ({status})"),
            Self::Closed(None) => "closed its output".to_owned(),
            Self::Unasked(line) => format!(
                "printed a line too many, {:?} (notes belong on standard error),",
                line.chars().take(60).collect::<String>()
            ),
            Self::Silent => format!(
                "printed no line within {} s (it must flush each; {flag} gives it longer)",
                timeout.as_secs()
            ),
        }
    }
}

/// Threads do the reading and writing, so that a program that does neither cannot block the caller.
pub(crate) struct LineProgram {
    child: Child,
    /// `None` closes the program's input.
    input: Option<Sender<String>>,
    output: Receiver<String>,
}

impl LineProgram {
    /// Starts the value of `flag`: a program's path, or a program and its arguments, quoted as for
    /// a shell.
    pub fn of_flag(flag: &str, line: &str) -> crate::Result<Self> {
        let refusal = |why: &str| Error::Input(format!("{flag} {line:?} {why}"));
        let is_file = |word: &str| Path::new(word).is_file();
        let words = if is_file(line) { Some(vec![line.to_owned()]) } else { shlex::split(line) };
        let words = words.ok_or_else(|| refusal("has a quote that is not closed"))?;
        let (program, arguments) =
            words.split_first().ok_or_else(|| refusal("names no program"))?;
        let start = |program: &Path| {
            let mut command = Command::new(program);
            // Python would hold its output back until it had a buffer's worth.
            command.args(arguments).env("PYTHONUNBUFFERED", "1").env("PYTHONUTF8", "1");
            Self::start(&mut command)
        };
        // The PATH comes first, so that no file in the working folder can pose as `python3`.
        let started = match start(Path::new(program)) {
            Err(_) if is_file(program) => start(&Path::new(".").join(program)),
            started => started,
        };
        started.map_err(|cause| {
            refusal(&format!(
                "cannot be started: {cause}; a script may need its interpreter, as in \"python3 script.py\""
            ))
        })
    }

    fn start(command: &mut Command) -> io::Result<Self> {
        // Ctrl-C is for us, who may still need the program to finish what we are doing.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, 0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut stdin = child.stdin.take().expect("it is piped");
        let mut stdout = BufReader::new(child.stdout.take().expect("it is piped"));
        let (input, to_write) = mpsc::channel::<String>();
        thread::spawn(move || {
            to_write.iter().try_for_each(|line| stdin.write_all(line.as_bytes()))
        });
        let (read, output) = mpsc::sync_channel(1);
        thread::spawn(move || {
            let mut line = Vec::new();
            while let Ok(1..) = stdout.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)
                && read.send(String::from_utf8_lossy(&line).trim().to_owned()).is_ok()
            {
                line.clear();
            }
        });
        Ok(Self { child, input: Some(input), output })
    }

    pub fn ask(&mut self, line: &str, timeout: Duration) -> Result<String, Fault> {
        if let Ok(line) = self.output.try_recv() {
            return Err(Fault::Unasked(line));
        }
        if let Some(input) = &self.input {
            // If the program no longer reads, its output tells why.
            let _ = input.send(format!("{line}\n"));
        }
        self.output.recv_timeout(timeout).map_err(|cause| match cause {
            RecvTimeoutError::Timeout => Fault::Silent,
            RecvTimeoutError::Disconnected => Fault::Closed(self.let_end()),
        })
    }

    fn let_end(&mut self) -> Option<ExitStatus> {
        self.input = None;
        let start = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && start.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(10));
        }
        self.child.try_wait().ok()?
    }
}

impl Drop for LineProgram {
    fn drop(&mut self) {
        if self.let_end().is_some() {
            return;
        }
        // With all that it has started.
        #[cfg(unix)]
        // SAFETY: the call takes no pointers, and the id is still our child's, which is not reaped yet.
        unsafe {
            libc::killpg(self.child.id() as libc::pid_t, libc::SIGKILL);
        }
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
