//! `moorage catalog init`: writes a first Offering for a Helm chart, and lints it. It needs no appliance.
//! `sources::charts::discover` finds the chart, and `plan::catalog::draft` chooses its parameters.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde_json::{Value, json};
use url::Url;

use super::lint;
use crate::{
    api::{ChartSource, SYSTEM_NAMESPACE, SecretRef},
    cli::arguments,
    config::{Name, Settings},
    delivery::lint::{Renderer, check_spec},
    download::{Login, registry_config::Registries},
    manifest::{self, yaml},
    plan::{
        catalog::draft,
        values::{Tree, ValuePath, assignments::Assignments},
        versions,
    },
    sources::charts::{self, Discovered},
    text::{self, count, one_line},
};

const MAX_PASSWORD_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
pub(super) struct Init {
    /// The chart: oci:// for a registry, https:// for a Helm repository or a .tgz archive, bundle://, or a
    /// directory or archive on this machine
    #[arg(long, value_name = "URL")]
    chart: String,
    /// The chart's name, in a Helm repository that has several charts
    #[arg(long, value_name = "NAME")]
    chart_name: Option<String>,
    /// The offering's name [default: the chart's name]
    #[arg(long)]
    name: Option<Name>,
    /// Offer this version of the chart. Repeat the flag for more [default: the newest]
    #[arg(long = "version", value_name = "VERSION")]
    versions: Vec<String>,
    /// Make this value a parameter. Repeat the flag for more [default: simple top-level values, and each
    /// component's replicas, resources, placement and log level]
    #[arg(long = "parameter", value_name = "KEY")]
    parameters: Vec<String>,
    /// Set a value for every version, such as one that the chart requires. Repeat the flag for more
    #[arg(long, value_name = "KEY=VALUE", value_parser = Assignments::typed)]
    set: Vec<Assignments>,
    /// Connect to the registry without TLS
    #[arg(long)]
    plain_http: bool,
    /// The user name for a chart that needs a login. The Offering then refers to a Secret of its own name
    #[arg(long, value_name = "NAME", requires = "password_file")]
    username: Option<String>,
    /// A file that has the password (- for standard input)
    #[arg(long, value_name = "FILE", requires = "username")]
    password_file: Option<PathBuf>,
    /// Write the Offering to this new file [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Init {
    pub async fn run(self, settings: &Settings) -> Result<()> {
        if let Some(out) = self.out.as_ref().filter(|out| out.exists()) {
            bail!("{} exists already; choose another file", out.display());
        }
        let login = self.login()?.with_registries(Registries::load(settings)?);
        let found = self.discover(&login).await?;
        let newest = found.first().context("the source has no chart")?;
        let name = match &self.name {
            Some(name) => name.clone(),
            None => newest.chart.name.parse().map_err(|_| {
                anyhow!(
                    "the chart's name `{}` cannot be an offering's; choose one with --name",
                    newest.chart.name
                )
            })?,
        };
        let text = self.draft(&name, newest, &found)?;
        match &self.out {
            Some(out) => File::create_new(out)
                .and_then(|mut file| file.write_all(text.as_bytes()))
                .with_context(|| format!("cannot write {}", out.display()))?,
            None => say!("{text}"),
        }
        require_no_errors(settings, &text, login).await?;
        self.print_next_steps(&name);
        Ok(())
    }

    fn login(&self) -> Result<Login> {
        let Some((username, file)) = self.username.as_ref().zip(self.password_file.as_ref()) else {
            return Ok(Login::default());
        };
        let password = text::read(arguments::input(file), MAX_PASSWORD_BYTES)?;
        let data = [("username", username.clone()), ("password", password)];
        let data = data.map(|(key, text)| (key.to_owned(), ByteString(text.into_bytes())));
        Ok(Login::from_secret(Secret { data: Some(data.into()), ..Secret::default() }).unwrap_or_default())
    }

    /// Downloads the chosen versions, and returns them with the newest first.
    async fn discover(&self, login: &Login) -> Result<Vec<Discovered>> {
        let source = ChartSource {
            url: address(&self.chart)?,
            name: self.chart_name.clone(),
            plain_http: self.plain_http,
            ..ChartSource::default()
        };
        let mut wanted: Vec<_> = self.versions.iter().cloned().map(Some).collect();
        if wanted.is_empty() {
            wanted.push(None);
        }
        let mut found = Vec::new();
        for version in wanted {
            let source = ChartSource { version, ..source.clone() };
            found.push(charts::discover(source, login).await.context("cannot get the chart")?);
        }
        found.sort_by_key(|one| Reverse(versions::parse(&one.chart.version)));
        found.dedup_by(|one, other| one.chart.version == other.chart.version);
        Ok(found)
    }

    /// Returns the Offering as YAML, with its fields in the order in which people read them.
    fn draft(&self, name: &str, newest: &Discovered, all: &[Discovered]) -> Result<String> {
        let chart = newest.chart.values().context("cannot read the chart's values")?;
        let mut paths: Vec<_> = self.parameters.iter().map(|path| ValuePath::parse(path)).collect();
        if paths.is_empty() {
            paths = draft::choose_parameters(&chart);
            // The parameters apply to every version.
            for one in all {
                let defaults = one.chart.defaults().context("cannot read the chart's values")?;
                paths.retain(|path| path.get(&defaults).is_some());
            }
        }
        let schemas = paths.iter().map(|path| (path.to_string(), draft::schema(&chart, path)));
        let description = Some(one_line(newest.chart.description())).filter(|text| !text.is_empty());
        let versions: Vec<_> = all.iter().map(|one| self.version_entry(name, one)).collect();
        let fields = [
            (
                "description",
                json!(description.unwrap_or_else(|| format!("The {} chart", newest.chart.name))),
                "",
            ),
            ("namespace", json!(name), ""),
            ("versions", json!(versions), ""),
            ("channels", json!({"stable": version_of(newest)}), ""),
            (
                "parameters",
                json!(paths.iter().map(ToString::to_string).collect::<Vec<_>>()),
                "# Users may set these values and stay Supported. Remove those that you do not want to support.\n",
            ),
            (
                "parameterSchemas",
                json!(schemas.collect::<BTreeMap<_, _>>()),
                "# A value of another type is refused. Add a type where the chart states none.\n",
            ),
        ];
        let mut text = "apiVersion: moorage.dev/v1alpha1\nkind: Offering\nmetadata:\n".to_owned();
        text += &indented(&field("name", &json!(name)));
        text += "spec:\n";
        for (key, value, comment) in fields {
            text += &indented(&format!("{comment}{}", field(key, &value)));
        }
        Ok(text)
    }

    fn version_entry(&self, name: &str, found: &Discovered) -> Value {
        let version = version_of(found);
        let mut source = found.source.clone();
        source.version = source.version.filter(|tag| tag != version);
        source.secret_ref = self.username.as_ref().map(|_| SecretRef { name: name.into(), namespace: None });
        let mut entry = json!({"version": version, "chart": source});
        if let Some(range) = found.chart.kubernetes().filter(|range| versions::range(range).is_ok()) {
            entry["kubernetes"] = range.into();
        }
        let mut values = Tree::new();
        self.set.iter().for_each(|assignments| assignments.apply(&mut values));
        if !values.is_empty() {
            entry["values"] = values.into();
        }
        entry
    }

    fn print_next_steps(&self, name: &str) {
        if self.username.is_some() {
            remark!(
                "The appliance needs the chart's `username` and `password` in the Secret {SYSTEM_NAMESPACE}/{name}."
            );
        }
        if !self.chart.contains("://") || self.chart.starts_with("file://") {
            remark!("The appliance reads the chart from its own disk, so the same path must exist there.");
        }
        if let Some(out) = self.out.as_deref().map(Path::display) {
            say!(
                "Wrote the offering {name} to {out}. Review it, and publish it with `moorage apply -f {out}`."
            );
        }
    }
}

/// Returns the address for `chart.url`. A path becomes a `file://` address.
fn address(chart: &str) -> Result<String> {
    if !chart.contains("://") {
        let path = std::fs::canonicalize(chart).with_context(|| {
            format!(
                "{chart} is not a path on this machine; an address starts with oci://, https:// or bundle://"
            )
        })?;
        return Url::from_file_path(path)
            .map(Into::into)
            .map_err(|()| anyhow!("{chart} is not a valid path"));
    }
    if Url::parse(chart).is_ok_and(|url| !url.username().is_empty() || url.password().is_some()) {
        bail!("the address must not contain a login; pass --username and --password-file");
    }
    Ok(chart.into())
}

fn version_of(found: &Discovered) -> &str {
    found.chart.version.trim_start_matches('v')
}

/// Returns one field of a map as YAML that can stand beside other fields.
fn field(key: &str, value: &Value) -> String {
    let text = yaml::write(&json!({key: value}));
    // `yaml::write` falls back to a JSON document, which would have to stand alone.
    if text.starts_with('{') { format!("{key}: {value}\n") } else { text }
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect()
}

/// Lints the Offering as it was written.
async fn require_no_errors(settings: &Settings, text: &str, login: Login) -> Result<()> {
    let object = manifest::objects(text)?.pop().unwrap_or_default();
    let findings = match check_spec(&object).await {
        Ok(offering) => {
            let renderer = Renderer::new(settings)
                .await
                .context("the Offering was written, but could not be checked")?;
            renderer.with_login(login).check_offering(&offering).await
        }
        Err(findings) => findings,
    };
    findings.iter().for_each(|finding| remark!("{}", lint::line(finding)));
    match lint::errors(&findings) {
        0 => Ok(()),
        errors => bail!(
            "the Offering was written, but has {}\nCorrect it, and run `moorage catalog lint`. A value that the chart \
             requires goes in the version's `values`, which --set fills.",
            count(errors, "error")
        ),
    }
}
