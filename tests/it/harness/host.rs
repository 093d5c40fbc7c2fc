//! [`Host`], an isolated machine on which a test runs shell scripts and the daemon. `scripts/sandbox` builds
//! the host from Linux namespaces.
//!
//! Each host has a directory under `target/tmp/hosts`, which keeps its commands and logs until the next run.
//! Look there first when a test fails.

use std::{
    fs::{self, File},
    io::Write,
    net::TcpListener,
    os::{fd::AsFd, unix::fs::symlink},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::{LazyLock, Mutex},
    time::{Duration, Instant},
};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::Value;

const SANDBOX: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/sandbox");
const MACHINE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/machine");
/// The limit for one command or one wait. It is long because the tests share two cores. Only a failing test
/// waits this long.
pub(super) const WAIT_TIMEOUT: Duration = Duration::from_mins(4);
pub(super) const POLL: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(1);

/// Returns the path in an environment variable that the Makefile sets.
fn path_from_env(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set; run `make test`")).into()
}

/// Returns the directory of the programs that `tests/tools/fetch.rs` downloaded.
pub fn tools() -> PathBuf {
    path_from_env("MOORAGE_TEST_TOOLS")
}

pub fn test_data() -> PathBuf {
    path_from_env("MOORAGE_TEST_DATA")
}

/// Returns the path of an optional test input that comes from outside this project. If the variable is not
/// set, prints that the test is skipped and returns `None`.
pub fn optional_input(variable: &str) -> Option<PathBuf> {
    let found = std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    if found.is_none() {
        // The test runner captures `eprintln!`, but not a direct write.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        std::io::stderr().write_all(format!("skipped {test}: {variable} is not set\n").as_bytes()).unwrap();
    }
    found
}

/// The directory at the front of every host's `PATH`. It has `moorage`, the pinned `kubectl` and `helm`, and
/// `helm3`.
static BIN: LazyLock<PathBuf> = LazyLock::new(|| {
    let bin = empty_directory("bin");
    let packages: Vec<_> = fs::read_dir(path_from_env("MOORAGE_CACHE_DIR"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    for program in ["kubectl", "helm"] {
        let path =
            packages.iter().map(|package| package.join("bin").join(program)).find(|path| path.exists());
        symlink(path.expect("the cache is full"), bin.join(program)).unwrap();
    }
    symlink(tools().join("helm3"), bin.join("helm3")).unwrap();
    let moorage = std::env::var_os("MOORAGE_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_moorage").into());
    symlink(moorage, bin.join("moorage")).unwrap();
    bin
});

fn empty_directory(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// An isolated machine with its own network, processes and system directories. Dropping it ends every process
/// on it.
pub struct Host {
    /// The working directory of the host's commands. The test sees the same files at the same path.
    pub folder: PathBuf,
    sandbox: Child,
    background: Mutex<Vec<Child>>,
}

impl Host {
    /// Starts a host on which no daemon runs yet. `name` must be unique in the suite.
    pub fn new(name: &str) -> Self {
        Self::boot(name, SANDBOX, Path::new("cat"))
    }

    /// Boots a whole Debian system under systemd, which shares only its working directory with the test.
    pub fn machine(name: &str) -> Self {
        Self::boot(name, MACHINE, &tools().join("debian"))
    }

    fn boot(name: &str, script: &str, argument: &Path) -> Self {
        let folder = empty_directory(&format!("hosts/{name}"));
        let log = || File::options().create(true).append(true).open(folder.join("sandbox.log")).unwrap();
        let mut sandbox = Command::new(script);
        sandbox.arg("run").args([&folder, argument]).env("PATH", search_path());
        let mut sandbox = sandbox.stdin(Stdio::piped()).stdout(log()).stderr(log()).spawn().unwrap();
        while !folder.join("pid").exists() {
            let log = fs::read_to_string(folder.join("sandbox.log"));
            assert!(sandbox.try_wait().unwrap().is_none(), "no test host; it needs root: {log:?}");
            std::thread::sleep(POLL);
        }
        Self { folder, sandbox, background: Mutex::default() }
    }

    fn pid(&self) -> String {
        fs::read_to_string(self.folder.join("pid")).unwrap().trim().into()
    }

    /// Translates an absolute path on the host to a path that the test process can open.
    pub fn path(&self, inside: &str) -> PathBuf {
        format!("/proc/{}/root{inside}", self.pid()).into()
    }

    /// Reboots a host that was created by [`Self::machine`]. Other hosts cannot reboot.
    pub fn reboot(&self) {
        assert!(Command::new(MACHINE).arg("reboot").arg(&self.folder).status().unwrap().success());
    }

    /// Connects two hosts with a veth pair. Each interface is named `to<address of the other end>`.
    pub fn connect(&self, address: &str, other: &Self, other_address: &str) {
        let cable = format!(
            "link add to{other_address} netns {} type veth peer name to{address} netns {}",
            self.pid(),
            other.pid()
        );
        assert!(
            Command::new("ip").args(cable.split(' ')).env("PATH", search_path()).status().unwrap().success()
        );
        for (host, own, peer) in [(self, address, other_address), (other, other_address, address)] {
            host.run(&format!("ip address add {own} peer {peer} dev to{peer} && ip link set to{peer} up"));
        }
    }

    fn in_shell(&self, mut command: Command, script: &str) -> Command {
        self.log_command(&format!("$ {script}"));
        command
            .args(["bash", "-eo", "pipefail", "-c", script])
            .current_dir(&self.folder)
            .stdin(Stdio::null());
        command
            .env_clear()
            .env("PATH", search_path())
            .env("HOME", "/run/home")
            .env("KUBECONFIG", "/var/lib/moorage/admin.kubeconfig");
        command.env("MOORAGE_CACHE_DIR", path_from_env("MOORAGE_CACHE_DIR"));
        command.envs(std::env::var_os("GOGC").map(|percent| ("GOGC", percent)));
        command
    }

    fn log_command(&self, line: &str) {
        let mut log =
            File::options().create(true).append(true).open(self.folder.join("commands.log")).unwrap();
        log.write_all(format!("{:.3} {line}\n", jiff::Timestamp::now()).as_bytes()).unwrap();
    }

    /// Runs a bash script with `-eo pipefail`, and returns its output whether or not it succeeds.
    pub fn output(&self, script: &str) -> Output {
        let mut enter = Command::new("nsenter");
        enter
            .args(["--target", &self.pid(), "--net", "--mount", "--pid", "--uts"])
            .arg(format!("--wdns={}", self.folder.display()));
        enter.args(["timeout", &WAIT_TIMEOUT.as_secs().to_string()]);
        self.in_shell(enter, script).output().unwrap()
    }

    /// Runs a script as [`Self::output`] does, but also in the host's cgroups. Use this for a script that
    /// starts a daemon.
    pub fn output_in_cgroups(&self, script: &str) -> Output {
        let mut enter = Command::new(SANDBOX);
        enter.arg("enter").arg(&self.folder).args(["timeout", &WAIT_TIMEOUT.as_secs().to_string()]);
        self.in_shell(enter, script).output().unwrap()
    }

    /// Formats a script's result for an assertion message.
    pub fn describe(&self, script: &str, output: &Output) -> String {
        let out = String::from_utf8_lossy(&output.stdout);
        let err = String::from_utf8_lossy(&output.stderr);
        format!(
            "`{script}` ended with {}\n{out}{err}\nThe logs are in {}",
            output.status,
            self.folder.display()
        )
    }

    /// Runs a script that must succeed, and returns its standard output without trailing whitespace.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let output = self.output(script);
        assert!(output.status.success(), "{}", self.describe(script, &output));
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    /// Runs a script that must exit with status 1, and returns its standard output followed by its standard
    /// error.
    #[track_caller]
    pub fn fails(&self, script: &str) -> String {
        let output = self.output(script);
        assert_eq!(output.status.code(), Some(1), "{}", self.describe(script, &output));
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    /// Runs a command with `-o json` appended, and parses its output.
    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{script} -o json"))).unwrap()
    }

    /// Like [`Self::json`], for a command that prints its report and then exits with status 1.
    #[track_caller]
    pub fn failing_json(&self, script: &str) -> Value {
        let output = self.output(&format!("{script} -o json"));
        match serde_json::from_slice(&output.stdout) {
            Ok(report) if output.status.code() == Some(1) => report,
            _ => panic!("{}", self.describe(script, &output)),
        }
    }

    /// Repeats a script until it succeeds and its standard output contains `expected`. Returns that output.
    #[track_caller]
    pub fn until(&self, script: &str, expected: &str) -> String {
        String::from_utf8_lossy(&self.until_output(script, expected).stdout).trim_end().into()
    }

    /// Waits as [`Self::until`] does, but returns standard error too.
    #[track_caller]
    pub fn until_output(&self, script: &str, expected: &str) -> Output {
        let began = Instant::now();
        loop {
            let output = self.output(script);
            let text = String::from_utf8_lossy(&output.stdout);
            if output.status.success() && text.contains(expected) {
                return output;
            }
            assert!(
                began.elapsed() < WAIT_TIMEOUT,
                "waited in vain for `{expected}`: {}",
                self.describe(script, &output)
            );
            // Poll less often over time, because each try starts programs that take CPU from the awaited
            // work.
            std::thread::sleep((began.elapsed() / 2).clamp(POLL, LONGEST_POLL));
        }
    }

    /// Waits for a condition in the test process, such as a request arriving at a server that the test runs.
    #[track_caller]
    pub fn until_true(&self, what: &str, condition: impl Fn() -> bool) {
        let began = Instant::now();
        while !condition() {
            assert!(
                began.elapsed() < WAIT_TIMEOUT,
                "waited in vain for {what}; see {}",
                self.folder.display()
            );
            std::thread::sleep(POLL);
        }
    }

    /// Writes a file in the host's directory, and creates its parent directories.
    pub fn write(&self, name: &str, content: &str) {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Applies a manifest with `kubectl apply --server-side --force-conflicts`.
    #[track_caller]
    pub fn apply(&self, manifest: &str) {
        self.run(&format!(
            "kubectl apply --server-side --force-conflicts -f - <<'END'\n---\n{manifest}\nEND"
        ));
    }

    /// Starts a script in the background, where it runs until the host ends. Its output goes to `<name>.log`.
    pub fn spawn(&self, name: &str, script: &str) {
        let log = || {
            File::options().create(true).append(true).open(self.folder.join(format!("{name}.log"))).unwrap()
        };
        let mut enter = Command::new(SANDBOX);
        enter.arg("enter").arg(&self.folder);
        self.background
            .lock()
            .unwrap()
            .push(self.in_shell(enter, script).stdout(log()).stderr(log()).spawn().unwrap());
    }

    /// Starts `moorage up` without waiting for it. Unless `flags` name an engine, uses k3s if
    /// `MOORAGE_TEST_K3S` is set, and the upstream engine otherwise.
    pub fn start(&self, flags: &str) {
        let engine = match super::k3s::real() {
            _ if flags.contains("--engine ") => "",
            Some(binary) => {
                self.use_k3s(&binary);
                "--engine k3s"
            }
            None => "--engine upstream",
        };
        self.spawn("daemon", &format!("exec moorage up {engine} {flags}"));
    }

    /// Starts the daemon, and waits until it is ready.
    pub fn up(&self, flags: &str) {
        self.start(flags);
        self.wait_until_ready();
    }

    pub fn wait_until_ready(&self) {
        self.until("curl -sf --cacert /var/lib/moorage/pki/ca.crt https://127.0.0.1:8443/readyz", "ok");
    }

    /// Sends a signal such as `TERM` or `KILL` to the daemon, and waits for it to exit.
    pub fn stop(&self, signal: &str) {
        let pid = self.run("cat /var/lib/moorage/daemon.lock");
        self.run(&format!("kill -{signal} {pid}"));
        self.until(&format!("test ! -e /proc/{pid}"), "");
    }

    /// Runs `work` on a thread in the host's network namespace, so that its sockets belong to the host.
    pub fn in_network<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let network = File::open(format!("/proc/{}/ns/net", self.pid())).unwrap();
        let enter = || {
            move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            work()
        };
        std::thread::scope(|scope| scope.spawn(enter).join().unwrap())
    }

    /// Binds an address on the host, for a server that runs in the test process.
    pub fn listen(&self, address: &str) -> TcpListener {
        self.in_network(|| TcpListener::bind(address).unwrap())
    }

    /// Applies an nftables verdict, such as `drop`, to all TCP packets that come from `address`.
    pub fn cut_off(&self, address: &str, verdict: &str) {
        self.run(&format!(
            "nft 'add table ip fault; add chain ip fault in {{ type filter hook input priority 0; }}
                  add rule ip fault in ip saddr {address} ip protocol tcp {verdict}'"
        ));
    }

    /// Undoes [`Self::cut_off`].
    pub fn reconnect(&self) {
        self.run("nft delete table ip fault");
    }
}

fn search_path() -> String {
    format!("{}:/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin", BIN.display())
}

impl Drop for Host {
    fn drop(&mut self) {
        // `wait` closes the sandbox's standard input, which makes the sandbox exit.
        let _ = self.sandbox.wait();
        self.background.get_mut().unwrap().iter_mut().for_each(|child| drop(child.wait()));
    }
}
