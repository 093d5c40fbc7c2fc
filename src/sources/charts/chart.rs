//! A Helm chart's files in memory. This module reads what Moorage needs without rendering: the chart's id,
//! default values and CRDs, including those of subcharts. The chart [`Store`](super::Store) creates each
//! [`Chart`], and the `helm` program renders it.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use flate2::{Compression, write::GzEncoder};
use serde_json::Value;

use crate::{
    crypto::digest::Hasher,
    download::archive,
    manifest::{self, Fields, limits::ANY_SIZE, yaml},
    plan::{
        catalog::{chart_values::ChartValues, comments},
        render::reuse::RenderDependencies,
        values::{self, Tree, ValuePath},
        versions,
    },
    text,
};

/// Helm's own limit for an unpacked chart.
pub(super) const MAX_CHART_BYTES: u64 = 100 << 20;
const MAX_SUBCHART_DEPTH: usize = 8;

type Files = BTreeMap<String, Vec<u8>>;

/// An unpacked Helm chart. Clones share the files, so cloning is cheap.
#[derive(Clone)]
pub struct Chart {
    pub name: String,
    pub version: String,
    metadata: Value,
    /// The content of each file, by its path from the chart's root.
    files: Arc<Files>,
}

fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

fn check_depth(depth: usize) -> io::Result<()> {
    if depth > MAX_SUBCHART_DEPTH {
        return Err(invalid(format!("subcharts are nested over {MAX_SUBCHART_DEPTH} deep")));
    }
    Ok(())
}

/// Packs the files into a gzipped tar archive with the layout that Helm expects.
pub(super) fn pack(
    files: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<[u8]>)>,
) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(content.as_ref().len() as u64);
        archive.append_data(&mut header, Path::new("chart").join(path), content.as_ref())?;
    }
    archive.into_inner()?.finish()
}

/// Unpacks a chart archive. The returned paths are relative to the archive's single top-level directory.
fn unpack_files(packed: &[u8], budget: &mut u64) -> io::Result<Files> {
    let inside = |path: PathBuf| path.iter().skip(1).collect::<PathBuf>().to_string_lossy().into_owned();
    Ok(archive::unpack(packed, budget)?
        .files
        .into_iter()
        .map(|(path, content)| (inside(path), content))
        .collect())
}

fn read_yaml<T>(
    files: &Files,
    path: &str,
    read: impl Fn(&str) -> Result<Vec<T>, yaml::Error>,
) -> io::Result<Vec<T>> {
    let in_file = |error: &dyn std::fmt::Display| invalid(format!("{path}: {error}"));
    let text = text::decode(files.get(path).map_or(&[], Vec::as_slice)).map_err(|error| in_file(&error))?;
    read(&text).map_err(|error| in_file(&error))
}

impl Chart {
    pub(super) fn unpack(archive: &[u8]) -> io::Result<Self> {
        Self::from_files(unpack_files(archive, &mut MAX_CHART_BYTES.clone())?)
    }

    fn from_files(files: Files) -> io::Result<Self> {
        let metadata = read_yaml(&files, "Chart.yaml", yaml::documents)?
            .pop()
            .ok_or_else(|| invalid("it has no Chart.yaml"))?;
        let version =
            metadata["version"].as_str().map_or_else(|| metadata["version"].to_string(), Into::into);
        Ok(Self { name: metadata.text("/name").into(), version, metadata, files: files.into() })
    }

    /// Returns a digest of the chart's files that does not depend on how they were packed. The id is stored
    /// on Helm releases, so the way it is computed must never change.
    pub fn id(&self) -> String {
        let mut hasher = Hasher::default();
        for (path, content) in self.files.iter() {
            hasher.update(format!("{path}\0{}\0", content.len()).as_bytes());
            hasher.update(content);
        }
        hasher.finish().short()
    }

    /// Returns the chart's default values, with each subchart's defaults under the subchart's name.
    pub fn defaults(&self) -> io::Result<Tree> {
        Ok(self.outline(0, &mut MAX_CHART_BYTES.clone())?.defaults)
    }

    /// Returns the chart's defaults, schema and comments. A schema that is not JSON is left for Helm to report.
    pub fn values(&self) -> io::Result<ChartValues> {
        let read = |path: &str| text::decode(self.files.get(path).map_or(&[], Vec::as_slice));
        Ok(ChartValues {
            defaults: self.defaults()?,
            schema: ANY_SIZE.parse(read("values.schema.json")?).unwrap_or_default(),
            comments: comments::descriptions(&read("values.yaml")?),
        })
    }

    pub fn description(&self) -> &str {
        self.metadata.text("/description")
    }

    /// Returns the range of Kubernetes versions that the chart accepts, if it names one.
    pub fn kubernetes(&self) -> Option<&str> {
        self.metadata["kubeVersion"].as_str()
    }

    /// Returns the objects in the `crds/` directories of the chart and of the subcharts that these values
    /// enable.
    pub fn crds(&self, values: &Tree) -> io::Result<Vec<Value>> {
        let outline = self.outline(0, &mut MAX_CHART_BYTES.clone())?;
        let seen = values::effective(&outline.defaults, values);
        let mut crds = Vec::new();
        outline.collect_crds(&seen, &table(&seen, "tags"), &mut crds)?;
        Ok(crds)
    }

    /// Returns which inputs affect the rendered output of the chart and its subcharts.
    pub fn dependence(&self) -> io::Result<RenderDependencies> {
        let mut dependence = RenderDependencies::default();
        self.add_dependence(&mut dependence, 0, &mut MAX_CHART_BYTES.clone())?;
        Ok(dependence)
    }

    fn add_dependence(
        &self,
        dependence: &mut RenderDependencies,
        depth: usize,
        budget: &mut u64,
    ) -> io::Result<()> {
        check_depth(depth)?;
        // Helm checks `kubeVersion` against the cluster's version.
        dependence.reads_capabilities |= self.metadata.get("kubeVersion").is_some();
        let own = self.files.iter().filter(|(path, _)| !path.starts_with("charts/") && *path != "README.md");
        own.for_each(|(_, text)| dependence.add(text));
        self.subcharts(budget)?
            .iter()
            .try_for_each(|inner| inner.add_dependence(dependence, depth + 1, budget))
    }

    fn outline(&self, depth: usize, budget: &mut u64) -> io::Result<Outline> {
        check_depth(depth)?;
        // Charts of apiVersion v1 list their dependencies in a file of their own.
        let requirements = read_yaml(&self.files, "requirements.yaml", yaml::documents)?.pop();
        let declared = requirements.as_ref().unwrap_or(&self.metadata).items("/dependencies");

        let mut outline = Outline::default();
        let subcharts = self.subcharts(budget)?;
        for subchart in &subcharts {
            let uses: Vec<_> =
                declared.iter().filter(|dependency| refers_to(dependency, subchart, &subcharts)).collect();
            let inner = std::rc::Rc::new(subchart.outline(depth + 1, budget)?);
            for dependency in if uses.is_empty() { vec![&Value::Null] } else { uses } {
                let key = dependency["alias"].as_str().unwrap_or(&subchart.name).to_owned();
                outline.defaults.insert(key.clone(), inner.defaults.clone().into());
                outline.subcharts.push((key, dependency.clone(), inner.clone()));
            }
        }
        for document in read_yaml(&self.files, "values.yaml", |text| yaml::documents_within(text, ANY_SIZE))?
            .iter()
            .filter_map(Value::as_object)
        {
            values::merge(&mut outline.defaults, document);
        }
        let is_crd = |path: &str| {
            path.starts_with("crds/")
                && [".yaml", ".yml", ".json"].iter().any(|end| path.to_ascii_lowercase().ends_with(end))
        };
        outline.crd_files = self
            .files
            .iter()
            .filter(|(path, _)| is_crd(path))
            .map(|(path, text)| (path.clone(), text.clone()))
            .collect();
        Ok(outline)
    }

    fn subcharts(&self, budget: &mut u64) -> io::Result<Vec<Self>> {
        let mut found = BTreeMap::<&str, Files>::new();
        let inside =
            self.files.iter().filter_map(|(path, content)| Some((path.strip_prefix("charts/")?, content)));
        for (path, content) in inside.filter(|(path, _)| !path.starts_with(['_', '.'])) {
            match path.split_once('/') {
                Some((directory, rest)) => {
                    drop(found.entry(directory).or_default().insert(rest.into(), content.clone()))
                }
                None if path.ends_with(".tgz") => drop(found.insert(path, unpack_files(content, budget)?)),
                None => {}
            }
        }
        found.into_values().map(Self::from_files).collect()
    }
}

/// The default values and CRD files of a chart and its subcharts, without the templates.
#[derive(Default)]
struct Outline {
    defaults: Tree,
    crd_files: Files,
    /// Each subchart, with its key in the values and its entry in `dependencies`.
    subcharts: Vec<(String, Value, std::rc::Rc<Self>)>,
}

impl Outline {
    fn collect_crds(&self, values: &Tree, tags: &Tree, crds: &mut Vec<Value>) -> io::Result<()> {
        for path in self.crd_files.keys() {
            crds.extend(read_yaml(&self.crd_files, path, manifest::objects)?);
        }
        for (key, _, subchart) in
            self.subcharts.iter().filter(|(_, dependency, _)| is_enabled(dependency, values, tags))
        {
            // The parent's globals and tags override the subchart's own.
            let mut inner = table(values, key);
            let globals = values::layered([&table(&inner, "global"), &table(values, "global")]);
            inner.insert("global".into(), globals.into());
            subchart.collect_crds(
                &inner,
                &values::layered([&table(&subchart.defaults, "tags"), tags]),
                crds,
            )?;
        }
        Ok(())
    }
}

fn table(values: &Tree, key: &str) -> Tree {
    values.get(key).and_then(Value::as_object).cloned().unwrap_or_default()
}

/// Returns whether an entry of `dependencies` refers to this subchart. A chart may contain several versions
/// of a subchart.
fn refers_to(dependency: &Value, subchart: &Chart, all: &[Chart]) -> bool {
    let fits = |chart: &&Chart| {
        let mut ranges =
            dependency.text("/version").split("||").filter_map(|text| versions::range(text).ok());
        chart.name == subchart.name && ranges.any(|range| versions::admits(&range, &chart.version))
    };
    dependency["name"] == subchart.name
        && all.iter().find(fits).is_none_or(|chart| chart.version == subchart.version)
}

/// Returns whether a subchart is enabled, by Helm's rules. The first condition that is set decides.
/// Otherwise, if any of its tags is set, one of them must be true. Otherwise the subchart is enabled.
fn is_enabled(dependency: &Value, values: &Tree, tags: &Tree) -> bool {
    // Helm treats a space after a comma as part of the path, so such a condition is never set.
    let condition = dependency
        .text("/condition")
        .trim()
        .split(',')
        .find_map(|path| ValuePath::parse(path).get(values)?.as_bool());
    let tagged = dependency.items("/tags").iter().filter_map(|tag| tags.get(tag.as_str()?)?.as_bool()).max();
    condition.or(tagged).unwrap_or(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    /// Any edit to a bundled chart, even to a comment, changes its id. Upgrading Moorage would then upgrade
    /// every Helm release of that chart.
    #[test]
    fn the_bundled_chart_keeps_its_id() {
        let chart = Chart::unpack(&pack(crate::embedded::files("charts/hello")).unwrap()).unwrap();
        assert_eq!(chart.id(), "8c09966ffface07c13ee73ecd21e4b19");
    }

    fn umbrella() -> Chart {
        let packed = pack([
            ("Chart.yaml", "name: packed"),
            ("crds/c.YML", "kind: C"),
            ("values.yaml", "{size: 1, hue: red}"),
        ])
        .unwrap();
        let dependencies =
            "[{name: plain, condition: 'absent,plain.enabled'}, {name: packed, alias: extra, tags: [more]}]";
        let metadata = format!("{{name: top, version: 1.0.0, dependencies: {dependencies}}}");
        let files: [(&str, &[u8]); 8] = [
            ("Chart.yaml", metadata.as_bytes()),
            ("values.yaml", b"\xef\xbb\xbfextra: {size: 2}\r\n"),
            ("crds/a.yaml", b"kind: A"),
            ("crds/README.md", b"not: [yaml"),
            ("charts/plain/Chart.yaml", b"name: plain"),
            ("charts/plain/values.yaml", b"enabled: false"),
            ("charts/plain/crds/b.yaml", b"kind: B"),
            ("charts/packed-1.0.0.tgz", &packed),
        ];
        Chart::unpack(&pack(files).unwrap()).unwrap()
    }

    #[test]
    fn crds_follow_the_conditions_and_tags_of_subcharts() {
        for (values, expected) in
            [("{}", "AC"), ("{plain: {enabled: true}}", "ACB"), ("{tags: {more: false}}", "A")]
        {
            let crds = umbrella().crds(&from_yaml(values)).unwrap();
            assert_eq!(crds.iter().map(|crd| crd.text("/kind")).collect::<String>(), expected, "{values}");
        }
    }

    /// Each expectation is what `helm template --include-crds` of Helm 4.2.0 gives for this chart.
    #[test]
    fn crds_come_from_the_subcharts_that_helm_renders() {
        let top =
            "[{name: plain, version: 1.0.0, condition: 'absent, plain.enabled'}, {name: mid, version: 1.0.0},
            {name: twin, version: 1.x, alias: old, condition: old.enabled},
            {name: twin, version: '>=2.0.0', alias: new, condition: new.enabled}]";
        let mid = "[{name: leaf, version: 1.0.0, condition: global.leaf}, {name: tagged, version: 1.0.0, tags: [extra]}]";
        let charts = [
            ("", "top", "1.0.0", top, "{}"),
            ("charts/mid/", "mid", "1.0.0", mid, "{tags: {extra: false}, global: {leaf: true}}"),
            ("charts/mid/charts/leaf/", "leaf", "1.0.0", "[]", "{}"),
            ("charts/mid/charts/tagged/", "tagged", "1.0.0", "[]", "{}"),
            ("charts/plain/", "plain", "1.0.0", "[]", "enabled: false"),
            ("charts/v1/", "twin", "1.0.0", "[]", "{}"),
            ("charts/v2/", "twin", "2.0.0", "[]", "{}"),
        ];
        let files = charts.into_iter().flat_map(|(directory, name, version, dependencies, values)| {
            [
                ("Chart.yaml", format!("{{name: {name}, version: {version}, dependencies: {dependencies}}}")),
                ("values.yaml", values.into()),
                ("crds/a.yaml", format!("kind: {name}{version:.1}")),
            ]
            .map(|(file, content)| (format!("{directory}{file}"), content))
        });
        let chart = Chart::unpack(&pack(files).unwrap()).unwrap();
        for (values, expected) in [
            ("{}", "top1 mid1 leaf1 plain1 twin1 twin2"),
            ("{global: {leaf: false}}", "top1 mid1 plain1 twin1 twin2"),
            ("{mid: {global: {leaf: false}}}", "top1 mid1 plain1 twin1 twin2"),
            ("{tags: {extra: true}}", "top1 mid1 leaf1 tagged1 plain1 twin1 twin2"),
            ("{mid: {tags: {extra: true}}}", "top1 mid1 leaf1 plain1 twin1 twin2"),
            ("{old: {enabled: false}}", "top1 mid1 leaf1 plain1 twin2"),
        ] {
            let crds = chart.crds(&from_yaml(values)).unwrap();
            assert_eq!(
                crds.iter().map(|crd| crd.text("/kind")).collect::<Vec<_>>().join(" "),
                expected,
                "{values}"
            );
        }
    }

    #[test]
    fn defaults_include_those_of_subcharts() {
        assert_eq!(
            umbrella().defaults().unwrap(),
            from_yaml::<Tree>("{extra: {size: 2, hue: red}, plain: {enabled: false}}")
        );
    }

    #[test]
    fn the_id_depends_on_the_files_alone_and_never_changes() {
        let id = |files: [(&str, &str); 2]| Chart::unpack(&pack(files).unwrap()).unwrap().id();
        let expected = crate::crypto::digest::Digest::of("Chart.yaml\x007\0name: ax\x001\0y").short();
        assert_eq!(id([("Chart.yaml", "name: a"), ("x", "y")]), expected);
        assert_eq!(id([("x", "y"), ("Chart.yaml", "name: a")]), expected);
    }

    #[test]
    fn an_archive_that_is_not_a_chart_is_refused() {
        assert!(Chart::unpack(b"<html>").is_err());
        assert!(Chart::unpack(&pack([("values.yaml", "a: 1")]).unwrap()).is_err());
        let zeros = pack([("Chart.yaml", vec![0; 4096])]).unwrap();
        assert_eq!(unpack_files(&zeros, &mut 1024).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    }
}
