use std::process::Command;

use tempfile::TempDir;

use super::{Process, free_port, run};

pub struct Redis {
    pub port: u16,
    server: Option<Process>,
    pub folder: TempDir,
    program: &'static str,
    options: String,
}

impl Redis {
    pub const PASSWORD: &str = "planted-hunter2";

    /// A server with an open default user, and a user `reader` that may only read.
    pub fn start() -> Self {
        Self::launch("redis-server", "")
    }

    /// As `start`, with more options, separated by spaces.
    pub fn launch(program: &'static str, options: &str) -> Self {
        let mut redis = Self {
            port: free_port(),
            server: None,
            folder: TempDir::new().unwrap(),
            program,
            options: options.to_owned(),
        };
        redis.resume();
        redis
    }

    pub fn resume(&mut self) {
        let reader =
            format!("reader on >{} ~* &* +@read +@connection +time +info +subscribe +psubscribe", Self::PASSWORD);
        let mut command = Command::new(self.program);
        command.current_dir(self.folder.path());
        command
            .args(["--bind", "127.0.0.1", "--port", &self.port.to_string(), "--save", "", "--user"])
            .args(reader.split(' '));
        command.args(self.options.split_whitespace());
        self.server.insert(Process::spawn(&mut command)).wait_for("Ready to accept connections");
    }

    pub fn process(&self) -> &Process {
        self.server.as_ref().unwrap()
    }

    /// As the open default user.
    pub fn connect(&self) -> redis::Connection {
        redis::Client::open(("127.0.0.1", self.port)).unwrap().get_connection().unwrap()
    }

    /// Its keys are lost, unless it was told to SAVE.
    pub fn stop(&mut self) {
        self.server = None;
    }

    /// For the read-only user.
    pub fn url(&self) -> String {
        format!("redis://reader:{}@127.0.0.1:{}/0", Self::PASSWORD, self.port)
    }

    /// For a user that this makes with `deploy/examples/redis-user.txt`, as an operator would.
    pub fn released_url(&self) -> String {
        let rule = include_str!("../../../deploy/examples/redis-user.txt").trim_end();
        self.send(&format!("{rule} >{}", Self::PASSWORD));
        format!("redis://jobweir:{}@127.0.0.1:{}/0", Self::PASSWORD, self.port)
    }

    /// A library's driver that takes this server's port, and then these arguments, separated by spaces.
    pub fn driven_by(&self, mut driver: Command, arguments: &str) -> Command {
        driver.arg(self.port.to_string()).args(arguments.split(' '));
        driver
    }

    /// One command a line.
    #[track_caller]
    pub fn send(&self, commands: &str) -> String {
        let output = run(
            Command::new("redis-cli").args(["--no-raw", "-h", "127.0.0.1", "-p", &self.port.to_string()]),
            commands,
        );
        assert!(!output.contains("(error)"), "{output}");
        output
    }

    /// Runs a Lua script that returns a number.
    #[track_caller]
    pub fn eval(&self, script: &str) -> u64 {
        redis::cmd("EVAL").arg(script).arg(0).query(&mut self.connect()).unwrap()
    }

    pub fn now(&self) -> u64 {
        self.send("TIME").split('"').nth(1).unwrap().parse().unwrap()
    }
}
