//! Runs the real helm: with a deadline, a private home, and nothing secret on its command line.

use std::{
    fmt::Write,
    fs::File,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::{Duration, Instant},
};

use tokio::{select, sync::Semaphore};
use tokio_util::sync::CancellationToken;

use super::{
    Wanted,
    post_render::{self, Ceded, POST_RENDER},
};
use crate::{
    clusters::{self, Connection},
    config::DataDir,
    manifest::yaml,
    plan::{
        skew::{self, Skew, SupportedRange},
        values::Tree,
    },
    support::{
        blocking, disk,
        files::{self, Doing},
        process::{self, Group, Limits, PROXY_VARIABLES},
        text::one_line,
        time::roughly,
        turns::Turns,
    },
};

const MOST_AT_ONCE: usize = 24;
/// So that one slow cluster cannot take every slot.
const MOST_PER_CLUSTER: usize = 6;
/// Nor can one restricted namespace, with however many clusters. Nor can all of them together.
const MOST_PER_TENANT: usize = 4;
const MOST_FOR_TENANTS: usize = 20;
/// A short run spends a fifth of its time collecting garbage otherwise. The limit is soft, and keeps a large one in bounds.
const RARE_COLLECTION: [(&str, &str); 2] = [("GOGC", "400"), ("GOMEMLIMIT", "256MiB")];
/// On SIGTERM Helm records the operation as failed, which spares the next run an unlock.
const STOP_GRACE: Duration = Duration::from_secs(5);
/// For a restricted namespace, whose values can be templates and whose API server can answer anything. What helm prints
/// is about what it stores for a release, and that must compress to 1 MiB.
const TENANTS_LIMITS: Limits =
    Limits { memory: 1 << 30, file_size: 16 << 20, processor_time: Duration::from_mins(2) };
const TENANTS_LONGEST_ERROR: u64 = 4 << 20;
/// Helm caches what an API server says about its kinds, in any number of files.
const TENANTS_LARGEST_HOME: u64 = 128 << 20;
const MEASURE_EVERY: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("helm: {0}")]
    Failed(String),
    #[error("helm did not finish in {}", roughly(*.0))]
    TimedOut(Duration),
    #[error("helm needs over its limit of {0}")]
    OverLimit(String),
    #[error("helm was interrupted")]
    Interrupted,
    #[error("helm was denied something that is allowed now, as happens while an API server starts")]
    TooEarly,
    #[error(transparent)]
    NotStarted(clusters::Error),
    #[error(transparent)]
    File(#[from] files::Error),
}

impl Error {
    /// Whether the same operation may well work in a moment.
    pub(super) fn is_passing(&self) -> bool {
        const SIGNS: &[&str] = &[
            "failed calling webhook",
            "connection refused",
            "connection reset",
            "cluster unreachable",
            "the object has been modified",
            "is being terminated",
            "another operation",
            // How Go names a request that got no answer.
            "Get \"https://",
            "Post \"https://",
            "Put \"https://",
            "Patch \"https://",
            "Delete \"https://",
            "when reading response body",
            // An API server that is starting or stopping, or has lost etcd.
            "not yet ready to handle request",
            "the server is currently unable",
            "the server was unable to return a response",
            "the server has received too many requests",
            "storage is (re)initializing",
            "apiserver is shutting down",
            "etcdserver: request timed out",
            "etcdserver: leader changed",
            "rpc error: code = Unavailable",
            "no space left on device",
        ];
        match self {
            Self::Failed(message) => SIGNS.iter().any(|sign| message.contains(sign)),
            Self::Interrupted | Self::TooEarly | Self::NotStarted(_) | Self::File(_) => true,
            Self::TimedOut(_) | Self::OverLimit(_) => false,
        }
    }

    pub(super) fn next_step(&self) -> &'static str {
        let says = |signs: &[&str]| matches!(self, Self::Failed(message) if signs.iter().any(|sign| message.contains(sign)));
        if matches!(self, Self::OverLimit(_)) {
            "Make the values smaller, and check that the cluster's API server answers as Kubernetes does."
        } else if says(&["Too long", "too large"]) {
            "Helm's record of a release must fit in 1 MiB. Make the chart or the values smaller."
        } else if says(&[
            "pre-install",
            "post-install",
            "pre-upgrade",
            "post-upgrade",
            "pre-delete",
            "post-delete",
            // Helm does not name the event of a pre-delete hook that fails, and it waits for nothing but hooks.
            " not ready. status: ",
        ]) {
            "Look at the hook's pods; they need a node to run on. A slow hook needs a longer spec.timeout."
        } else {
            "Correct the values, or choose another version, with `moorage addon upgrade`."
        }
    }
}

pub struct Helm {
    program: PathBuf,
    scratch: PathBuf,
    /// Only the daemon's are on a leash, since the next daemon stops whatever holds it.
    leash: Option<PathBuf>,
    is_tethered: bool,
    supported: Option<SupportedRange>,
    interrupt: CancellationToken,
    slots: Semaphore,
    slots_by_server: Turns<String>,
    slots_by_tenant: Turns<String>,
    tenants_slots: Semaphore,
}

/// One run of helm on one release.
pub(super) struct Invocation<'a> {
    /// None for what needs no cluster.
    pub cluster: Option<&'a Connection>,
    /// The release's namespace and name.
    pub release: (&'a str, &'a str),
    pub verb: &'static str,
    /// The archive, and the values to go with it.
    pub chart: Option<(PathBuf, &'a Wanted)>,
    pub flags: Vec<String>,
    pub ceded: &'a [Ceded],
    /// For each of its hooks.
    pub timeout: Duration,
}

impl Invocation<'_> {
    fn is_write(&self) -> bool {
        self.verb != "template" && !self.flags.iter().any(|flag| flag.starts_with("--dry-run"))
    }

    fn limits(&self) -> Option<Limits> {
        self.cluster?.credentials().restricted_namespace().map(|_| TENANTS_LIMITS)
    }
}

impl Helm {
    pub fn new(program: PathBuf, scratch: PathBuf) -> Self {
        Self {
            program,
            scratch,
            leash: None,
            is_tethered: false,
            supported: None,
            interrupt: CancellationToken::new(),
            slots: Semaphore::new(MOST_AT_ONCE),
            slots_by_server: Turns::new(MOST_PER_CLUSTER),
            slots_by_tenant: Turns::new(MOST_PER_TENANT),
            tenants_slots: Semaphore::new(MOST_FOR_TENANTS),
        }
    }

    /// Numbered last, so that an orphaned helm is stopped while its API server still runs.
    pub fn on_leash(self, data_dir: &DataDir) -> Self {
        Self { leash: Some(data_dir.leashes().join("99-helm")), ..self }
    }

    /// Has the kernel kill helm when the daemon dies, since the next leader cannot reach it to stop it.
    pub fn tethered(self) -> Self {
        Self { is_tethered: true, ..self }
    }

    /// Gives it the versions of Kubernetes that this build supports, if they are known.
    pub fn supporting(self, supported: Option<SupportedRange>) -> Self {
        Self { supported, ..self }
    }

    /// Returns something if this build is known not to support an API server that reports this version.
    pub fn skew(&self, version: &str) -> Option<Skew> {
        self.supported?.skew(skew::minor_of(version)?)
    }

    /// Stops every run, now and from now on.
    pub fn interrupt(&self) {
        self.interrupt.cancel();
    }

    /// Returns what helm printed.
    pub(super) async fn run(&self, invocation: Invocation<'_>) -> Result<String, Error> {
        let _slots = self.take_slots(invocation.cluster).await;
        if self.interrupt.is_cancelled() {
            return Err(Error::Interrupted);
        }
        if let Some(cluster) = invocation.cluster.filter(|_| invocation.is_write()) {
            cluster.before_write().await.map_err(Error::NotStarted)?;
        }
        files::create_private_dir(&self.scratch)?;
        let home = tempfile::tempdir_in(&self.scratch).doing("write in", &self.scratch)?;
        let limits = invocation.limits();
        let began = Instant::now();
        let status = self.run_in(home.path(), &invocation).await?;
        let printed = read_output(home.path().join("out"), limits.map(|limits| limits.file_size)).await?;
        if status.success() {
            return Ok(printed);
        }
        drop(printed);
        let complaint = read_output(home.path().join("err"), limits.map(|_| TENANTS_LONGEST_ERROR)).await?;
        // Helm's own errors end with 1, and may quote a hook or a server that has run out of memory.
        let crashed = limits.filter(|_| status.code() != Some(1));
        if let Some(limit) = crashed.and_then(|limits| limits.exceeded(status, &complaint, began.elapsed())) {
            return Err(Error::OverLimit(limit));
        }
        if status.code().is_none() {
            return Err(Error::Interrupted);
        }
        // On a full disk helm fails, and cannot write why.
        files::write(&home.path().join("room"), "?")?;
        let secrets = invocation.chart.map(|(_, wanted)| wanted.secrets()).unwrap_or_default();
        let cause = cause(&secrets.mask(&complaint));
        Err(match invocation.cluster {
            Some(cluster) if cluster.has_relented(&cause).await => Error::TooEarly,
            _ => Error::Failed(cause),
        })
    }

    /// Dropping the future kills helm and its post-renderer.
    async fn run_in(&self, home: &Path, invocation: &Invocation<'_>) -> Result<ExitStatus, Error> {
        let mut group = Group::spawn(&mut self.command(invocation, home)?).doing("run", &self.program)?;
        let is_limited = invocation.limits().is_some();
        if is_limited {
            group.make_expendable();
        }
        // The hooks before and the hooks after may each take the timeout, and the apply lies between them.
        let deadline = invocation.timeout.saturating_mul(2).saturating_add(Duration::from_mins(2));
        let exit = select! {
            exit = group.child.wait() => exit.doing("run", &self.program).map_err(Error::from),
            error = until_too_large(home), if is_limited => Err(error),
            () = tokio::time::sleep(deadline) => Err(Error::TimedOut(deadline)),
            () = self.interrupt.cancelled() => Err(Error::Interrupted),
        };
        // One that fills the disk must not go on with that.
        group.stop(if matches!(exit, Err(Error::OverLimit(_))) { Duration::ZERO } else { STOP_GRACE }).await;
        exit
    }

    /// Output goes to files, not pipes, so that a killed daemon does not kill helm part-way with it.
    fn command(&self, invocation: &Invocation<'_>, home: &Path) -> files::Result<tokio::process::Command> {
        let Invocation { cluster, release: (namespace, name), verb, chart, flags, ceded, timeout } =
            invocation;
        let (kubeconfig, values) = (home.join("kubeconfig"), home.join("values.json"));
        files::write(
            &kubeconfig,
            cluster.map(|cluster| cluster.credentials().to_kubeconfig("cluster")).unwrap_or_default(),
        )?;
        let create = |name| File::create(home.join(name)).doing("write in", home);
        let mut command = match invocation.limits() {
            Some(limits) => limits.command(&self.program, self.is_tethered),
            None if self.is_tethered => process::tethered(&self.program),
            None => process::command(&self.program),
        };
        command
            .arg(verb)
            .args([format!("--namespace={namespace}"), format!("--timeout={}s", timeout.as_secs())])
            .args(flags)
            .envs([("HOME", home), ("KUBECONFIG", &kubeconfig), ("TMPDIR", home)])
            .envs(process::inherited(&PROXY_VARIABLES))
            .envs(RARE_COLLECTION.into_iter().filter(|_| std::env::var_os("GOGC").is_none()))
            .current_dir(home)
            .stdin(self.leash.as_deref().map(process::leash).transpose()?.map_or(Stdio::null(), Stdio::from))
            .stdout(create("out")?)
            .stderr(create("err")?);
        if !ceded.is_empty() {
            post_render::install(ceded, &home.join("plugins"))?;
            command.env("HELM_PLUGINS", home.join("plugins")).args(["--post-renderer", POST_RENDER]);
        }
        match chart {
            Some((archive, wanted)) => {
                files::write(&values, json_for_yaml_reader(&wanted.values))?;
                command.arg("--values").arg(values).args(["--", name]).arg(archive)
            }
            None => command.args(["--", name]),
        };
        Ok(command)
    }

    /// Tenants share `local`, so theirs do not count against its server.
    async fn take_slots(&self, cluster: Option<&Connection>) -> impl Sized {
        let own = match cluster.and_then(|cluster| cluster.credentials().restricted_namespace()) {
            Some(tenant) => {
                (self.slots_by_tenant.take(tenant.into()).await, Some(self.tenants_slots.acquire().await))
            }
            None => (self.slots_by_server.take(cluster.map_or("", Connection::server).into()).await, None),
        };
        (own, self.slots.acquire().await)
    }
}

/// `limit` is a tenant's. Helm may ignore a write that fails, so a file of that very size may lack its end.
async fn read_output(path: PathBuf, limit: Option<u64>) -> Result<String, Error> {
    let limit = limit.unwrap_or(yaml::MOST_BYTES);
    blocking(move || {
        if files::size(&path) >= limit {
            return Err(Error::OverLimit(format!("{} MiB of output", limit >> 20)));
        }
        let text = String::from_utf8(files::read_limited(&path, limit)?);
        Ok(text.unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    })
    .await
}

async fn until_too_large(home: &Path) -> Error {
    loop {
        tokio::time::sleep(MEASURE_EVERY).await;
        let folder = home.to_owned();
        match blocking(move || disk::usage(&folder)).await.doing("read", home) {
            Ok(used) if used <= TENANTS_LARGEST_HOME => {}
            Ok(_) => return Error::OverLimit(format!("{} MiB of files", TENANTS_LARGEST_HOME >> 20)),
            Err(error) => return error.into(),
        }
    }
}

/// Helm reads JSON as YAML, which refuses some characters and takes others for line ends.
fn json_for_yaml_reader(values: &Tree) -> String {
    let mut text = String::new();
    for character in serde_json::Value::Object(values.clone()).to_string().chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                let _ = write!(text, "\\u{:04x}", u32::from(character));
            }
            _ => text.push(character),
        }
    }
    text
}

/// Helm's error, without the warnings before it and the boilerplate around it.
fn cause(stderr: &str) -> String {
    let from_error = stderr.rfind("\nError: ").map_or(stderr, |start| &stderr[start + 1..]);
    let bare = ["Error: ", "INSTALLATION FAILED: ", "UPGRADE FAILED: "]
        .iter()
        .fold(from_error, |text, prefix| text.strip_prefix(prefix).unwrap_or(text));
    one_line(&bare.replace("Use --debug flag to render out invalid YAML", ""))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    #[test]
    fn the_cause_is_helms_own_last_error() {
        let stderr = "level=WARN msg=\"upgrade failed\"\nError: UPGRADE FAILED: execution error at (a.yaml:1:3):\n  no name\n";
        assert_eq!(cause(stderr), "execution error at (a.yaml:1:3): no name");
        assert_eq!(cause("panic: boom\n"), "panic: boom");
    }

    #[test]
    fn a_lost_api_server_is_not_the_charts_fault() {
        for (message, expected) in [
            (r#"Patch "https://a:6443/api/v1/namespaces/a/configmaps/a": unexpected EOF"#, true),
            (
                "update: failed to update: rpc error: code = Unavailable desc = error reading from server",
                true,
            ),
            ("parse error at (a.yaml:3): unexpected EOF", false),
            ("create: failed to create: etcdserver: request is too large", false),
        ] {
            assert_eq!(Error::Failed(message.into()).is_passing(), expected, "{message}");
        }
    }

    #[test]
    fn a_hook_that_fails_is_not_blamed_on_the_values() {
        for message in [
            "pre-upgrade hooks failed: context deadline exceeded",
            "resource Job/a/b not ready. status: InProgress, message: Job in progress context deadline exceeded",
        ] {
            assert!(Error::Failed(message.into()).next_step().contains("the hook's pods"), "{message}");
        }
    }

    #[test]
    fn characters_that_yaml_would_bend_are_escaped() {
        let values = from_yaml(r#"{a: "x\u0085y\u2028z\u00e9"}"#);
        assert_eq!(json_for_yaml_reader(&values), r#"{"a":"x\u0085y\u2028zé"}"#);
    }
}
