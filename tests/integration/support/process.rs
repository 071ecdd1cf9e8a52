use std::{
    fs,
    io::Write,
    net::TcpListener,
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    thread::sleep,
    time::{Duration, Instant},
};

use tempfile::NamedTempFile;

/// A child that is killed when dropped, along with its own children, with its output in a file.
pub struct Process {
    child: Child,
    output: NamedTempFile,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let file = || output.as_file().try_clone().unwrap();
        let child = command.process_group(0).stdin(Stdio::null()).stdout(file()).stderr(file()).spawn();
        Self { child: child.unwrap_or_else(|error| missing(command, &error)), output }
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        assert!(comes_true(|| self.output().contains(text)), "no {text:?} in: {}", self.output());
    }

    /// By name, such as `TERM`.
    pub fn signal(&self, signal: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -{signal} {}", self.child.id())]), "");
    }

    /// The same for its children, which may lead process groups of their own.
    pub fn signal_with_children(&self, signal: &str) {
        self.signal(signal);
        for child in self.children() {
            // It may have ended meanwhile.
            let _ = Command::new("sh").args(["-c", &format!("kill -{signal} {child}")]).output();
        }
    }

    fn children(&self) -> Vec<String> {
        self.proc(&format!("task/{}/children", self.child.id())).split_whitespace().map(str::to_owned).collect()
    }

    fn proc(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.child.id())).expect("this needs Linux's /proc")
    }

    /// `VmRSS` is the resident memory now, and `VmHWM` its peak.
    pub fn mebibytes(&self, field: &str) -> f64 {
        let status = self.proc("status");
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    /// Its own and its children's, those that have ended included.
    pub fn cpu_seconds(&self) -> f64 {
        let ticks = |stat: &str| -> f64 {
            stat.rsplit(')')
                .next()
                .unwrap()
                .split_whitespace()
                .skip(11)
                .take(4)
                .map(|n| n.parse::<f64>().unwrap())
                .sum()
        };
        let children =
            self.children().into_iter().filter_map(|child| fs::read_to_string(format!("/proc/{child}/stat")).ok());
        children.chain([self.proc("stat")]).map(|stat| ticks(&stat)).sum::<f64>() / 100.0
    }

    pub fn open_files(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.child.id())).unwrap().count()
    }

    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        self.exit_status()
    }

    pub fn exit_status(&mut self) -> ExitStatus {
        assert!(comes_true(|| self.child.try_wait().unwrap().is_some()), "still running: {}", self.output());
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            let _ = Command::new("sh").args(["-c", &format!("kill -KILL -{}", self.child.id())]).status();
        }
        let _ = self.child.wait();
    }
}

#[track_caller]
fn missing(command: &Command, error: &std::io::Error) -> ! {
    panic!("cannot run {}: {error}. Run the tests through scripts/test.", command.get_program().display())
}

/// Runs to a successful end, and gives standard output.
#[track_caller]
pub fn run(command: &mut Command, input: &str) -> String {
    let mut stdin = NamedTempFile::new().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    let output = command.stdin(stdin.reopen().unwrap()).output().unwrap_or_else(|error| missing(command, &error));
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{command:?}: {stdout}{}", String::from_utf8_lossy(&output.stderr));
    stdout.trim().to_owned()
}

/// The limit is generous, to catch a hang; it says nothing of speed.
fn comes_true(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > Duration::from_mins(1) {
            return false;
        }
        sleep(Duration::from_millis(40));
    }
    true
}

#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(comes_true(condition), "gave up waiting until {what}");
}

/// From below the range that the kernel hands to clients, so that a stopped server's port stays free for it.
/// The port 10,000 above is left for a Redis Cluster bus.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    loop {
        let offset = std::process::id().wrapping_mul(997).wrapping_add(NEXT.fetch_add(1, Ordering::Relaxed));
        let port = 12_000 + (offset % 10_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}
