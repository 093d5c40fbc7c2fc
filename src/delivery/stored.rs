//! The payload of one of Helm's release records.

use std::io::{self, Write};

use base64::prelude::*;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::Value;

use crate::{
    manifest::{self, Fields, yaml},
    plan::values::Tree,
    support::files,
};

pub struct Stored(pub(super) Value);

impl Stored {
    /// Reads a Secret's `data.release`: JSON, mostly gzipped, in Helm's base64 and then in Kubernetes'.
    pub(super) fn decode(data: &str) -> io::Result<Self> {
        let bytes = BASE64_STANDARD
            .decode(data)
            .and_then(|inner| BASE64_STANDARD.decode(inner))
            .map_err(io::Error::other)?;
        let json = match bytes.as_slice() {
            [0x1f, 0x8b, ..] => files::read_at_most(GzDecoder::new(bytes.as_slice()), yaml::MOST_BYTES)?,
            _ => bytes,
        };
        let payload =
            serde_json::from_slice(&json).ok().filter(|payload: &Value| payload["info"].is_object());
        payload.map(Self).ok_or_else(|| io::Error::other("it is not a Helm release"))
    }

    pub(super) fn encode(&self) -> io::Result<String> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
        gzip.write_all(self.0.to_string().as_bytes())?;
        Ok(BASE64_STANDARD.encode(BASE64_STANDARD.encode(gzip.finish()?)))
    }

    pub fn chart_name(&self) -> &str {
        self.0.text("/chart/metadata/name")
    }

    pub fn chart_version(&self) -> &str {
        self.0.text("/chart/metadata/version")
    }

    /// What Helm was given, without the chart's defaults.
    pub fn values(&self) -> Tree {
        self.0["config"].as_object().cloned().unwrap_or_default()
    }

    /// Helm 3 wrote no method, and Helm 4 keeps to the one that it finds.
    pub(super) fn is_server_side(&self) -> bool {
        self.0["apply_method"] == "ssa"
    }

    pub(super) fn manifest(&self) -> &str {
        self.0.text("/manifest")
    }

    /// The manifests of its hooks, for every event, as one stream.
    pub(super) fn hooks(&self) -> String {
        self.0.items("/hooks").iter().map(|hook| hook.text("/manifest")).collect::<Vec<_>>().join("\n---\n")
    }

    /// Takes objects out of the manifest, so that Helm forgets them. Says whether there were any.
    pub(super) fn forget(&mut self, is_forgotten: impl Fn(&Value) -> bool) -> bool {
        let rewrite = |document: &str| match manifest::objects(document) {
            Ok(objects) if objects.iter().any(&is_forgotten) => {
                objects.iter().filter(|object| !is_forgotten(object)).map(yaml::write).collect()
            }
            _ => vec![document.to_owned()],
        };
        let manifest = self.manifest().split("\n---\n").flat_map(rewrite).collect::<Vec<_>>().join("\n---\n");
        let changed = manifest != self.manifest();
        self.0["manifest"] = manifest.into();
        changed
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn forgetting_leaves_other_documents_as_they_were() {
        let manifest = "---\n# Source: a\nkind: A\ntext: |\n  ---\n  x\n---\n# Source: b\nkind: B\n\
                        ---\nkind: List\nitems: [{kind: B}, {kind: C}]\n";
        let mut stored = Stored(json!({"info": {}, "manifest": manifest}));
        assert!(!stored.forget(|object| object["kind"] == "Z"));
        assert!(stored.forget(|object| object["kind"] == "B"));
        let read_back = Stored::decode(&stored.encode().unwrap()).unwrap();
        assert_eq!(read_back.manifest(), "---\n# Source: a\nkind: A\ntext: |\n  ---\n  x\n---\nkind: C\n");
    }

    #[test]
    fn a_payload_may_be_plain_json_but_must_be_a_release() {
        let encode = |json: &str| BASE64_STANDARD.encode(BASE64_STANDARD.encode(json));
        assert!(Stored::decode(&encode(r#"{"info": {}, "apply_method": "ssa"}"#)).unwrap().is_server_side());
        assert!(Stored::decode(&encode("[1]")).is_err());
    }
}
