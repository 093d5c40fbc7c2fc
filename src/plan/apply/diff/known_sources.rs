//! Decides whether a package may be rendered for a viewer. Moorage fetches a source with the appliance's
//! network access, files and Secrets, so a viewer may choose only another version of a source that someone
//! with the right to write has already named.

use crate::{
    api::{ChartSource, Manifests, Package, Source},
    plan::sync,
};

/// Returns a description of the package's first source that none of the `known` packages has.
pub fn unknown_source(package: &Package, known: &[Package]) -> Option<String> {
    let is_known_chart = |chart: &ChartSource| {
        // A version becomes part of an address.
        let is_plain =
            |version: &str| version.chars().all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c));
        let mut charts = known.iter().filter_map(|one| one.chart.as_ref());
        let is_bundled = chart.url.starts_with("bundle://") && chart.secret_ref.is_none();
        is_plain(chart.version.as_ref().unwrap_or(&package.version))
            && (is_bundled || charts.any(|other| any_version_of_chart(other) == any_version_of_chart(chart)))
    };
    let is_known = |source: &Source| match source {
        Source::Inline(_) => true,
        // Any of the mirrored objects may be a Secret.
        Source::Objects(_) => false,
        _ => known.iter().flat_map(sources).any(|other| any_version(other) == any_version(source)),
    };
    let chart = package.chart.iter().find(|chart| !is_known_chart(chart));
    chart
        .map(|chart| chart.url.clone())
        .or_else(|| sources(package).find(|one| !is_known(one)).map(Source::describe))
}

/// Returns the sources that Moorage would fetch for the package, each with its revision if it has one.
pub fn fetched_sources(package: &Package) -> impl Iterator<Item = (&Source, Option<&str>)> {
    let main = package.manifests.iter().map(|manifests| (&manifests.source, manifests.revision.as_deref()));
    let all = main.chain(package.rules.recipe.sources.iter().map(|source| (source, None)));
    all.filter(|(source, _)| !matches!(source, Source::Inline(_) | Source::Objects(_)))
}

fn sources(package: &Package) -> impl Iterator<Item = &Source> {
    package.manifests.iter().map(|manifests| &manifests.source).chain(&package.rules.recipe.sources)
}

fn any_version_of_chart(chart: &ChartSource) -> ChartSource {
    ChartSource { version: None, digest: None, ..chart.clone() }
}

/// Returns the source without its Git ref, tag or digest.
fn any_version(source: &Source) -> Source {
    sync::pinned(&Manifests { revision: Some(String::new()), ..Manifests::for_offering(source.clone()) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixtures::from_yaml;

    fn package(source: &str) -> Package {
        from_yaml(&format!("{{offering: o, version: '2', namespace: o, {source}}}"))
    }

    #[test]
    fn only_another_version_of_a_known_source_is_rendered() {
        let known = [
            "chart: {url: 'oci://r/shop', version: '1', secretRef: {name: s}}",
            "manifests: {source: {git: {url: 'https://g/a', ref: v1, path: prod}}}",
            "manifests: {source: {oci: {url: 'oci://r/config:1'}}}",
            "manifests: {source: {objects: [{apiVersion: v1, kind: Secret, name: s}]}}",
        ];
        for (source, is_rendered) in [
            ("chart: {url: 'oci://r/shop', secretRef: {name: s}}", true),
            ("chart: {url: 'bundle://hello'}", true),
            ("manifests: {source: {git: {url: 'https://g/a', ref: v2, path: prod}}}", true),
            ("manifests: {source: {oci: {url: 'oci://r/config:2'}}}", true),
            ("manifests: {source: {inline: []}}", true),
            ("chart: {url: 'oci://r/shop', secretRef: {name: other}}", false),
            ("chart: {url: 'oci://r/shop', secretRef: {name: s}, plainHttp: true}", false),
            ("chart: {url: 'oci://r/shop', secretRef: {name: s}, version: ../other}", false),
            ("chart: {url: 'oci://elsewhere/shop', secretRef: {name: s}}", false),
            ("chart: {url: 'file:///charts/shop'}", false),
            ("manifests: {source: {git: {url: 'https://g/a', ref: v1, path: private}}}", false),
            ("manifests: {source: {oci: {url: 'oci://r/private:1'}}}", false),
            (known[3], false),
        ] {
            assert_eq!(
                unknown_source(&package(source), &known.map(package)).is_none(),
                is_rendered,
                "{source}"
            );
        }
    }

    #[test]
    fn a_recipes_sources_count_too() {
        let mut package = package("manifests: {source: {inline: []}}");
        package.rules.recipe.sources.push(from_yaml("{git: {url: 'https://g/a'}}"));
        assert_eq!(unknown_source(&package, &[]).as_deref(), Some("https://g/a"));
    }
}
