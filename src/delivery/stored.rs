//! The payload of one of Helm's release records.

use std::io::{self, Write};

use base64::prelude::*;
use flate2::{Compression, write::GzEncoder};
use serde_json::Value;

use crate::{
    manifest::{self, Fields, limits::STORED_OBJECT, yaml},
    plan::values::Tree,
    support::{
        blocking,
        extent::{Extent, Limit},
        gzip, work,
    },
};

pub struct Stored(pub(super) Value);

impl Stored {
    /// Reads a Secret's `data.release`: JSON, mostly gzipped, in Helm's base64 and then in Kubernetes'.
    pub(super) async fn decode(data: &str, limit: Limit) -> io::Result<Self> {
        let bytes = BASE64_STANDARD
            .decode(data)
            .and_then(|inner| BASE64_STANDARD.decode(inner))
            .map_err(io::Error::other)?;
        let json = match bytes.as_slice() {
            [0x1f, 0x8b, ..] => {
                gzip::unpack(bytes, yaml::MOST_BYTES.min(limit.parsed_size as u64 / 4)).await?
            }
            _ => bytes,
        };
        Self::parse(String::from_utf8(json).map_err(io::Error::other)?, limit).await
    }

    pub(super) async fn parse(json: String, limit: Limit) -> io::Result<Self> {
        let extent = Extent::of_json(&json);
        // Its values lie a few levels down.
        Limit { depth: STORED_OBJECT.depth, ..limit }.check(extent).map_err(io::Error::other)?;
        work::reserve(extent.parsed_size()).await;
        let payload = blocking(move || serde_json::from_str::<Value>(&json).ok()).await;
        let payload = payload.filter(|payload| payload["info"].is_object());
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
    use crate::manifest::limits::OBJECT;

    #[tokio::test]
    async fn forgetting_leaves_other_documents_as_they_were() {
        let manifest = "---\n# Source: a\nkind: A\ntext: |\n  ---\n  x\n---\n# Source: b\nkind: B\n\
                        ---\nkind: List\nitems: [{kind: B}, {kind: C}]\n";
        let mut stored = Stored(json!({"info": {}, "manifest": manifest}));
        assert!(!stored.forget(|object| object["kind"] == "Z"));
        assert!(stored.forget(|object| object["kind"] == "B"));
        let read_back = Stored::decode(&stored.encode().unwrap(), OBJECT).await.unwrap();
        assert_eq!(read_back.manifest(), "---\n# Source: a\nkind: A\ntext: |\n  ---\n  x\n---\nkind: C\n");
    }

    #[tokio::test]
    async fn a_payload_may_be_plain_json_but_must_be_a_release() {
        let encode = |json: &str| BASE64_STANDARD.encode(BASE64_STANDARD.encode(json));
        let plain = encode(r#"{"info": {}, "apply_method": "ssa"}"#);
        assert!(Stored::decode(&plain, OBJECT).await.unwrap().is_server_side());
        assert!(Stored::decode(&encode("[1]"), OBJECT).await.is_err());
    }

    #[tokio::test]
    async fn a_small_record_cannot_unpack_to_more_than_the_limit() {
        let limit = Limit { parsed_size: 4 << 20, ..OBJECT };
        for (bomb, refusal) in [
            (json!("a".repeat(2 << 20)), "unpacked, it is over the limit of 1 MiB"),
            (
                json!(vec![json!({"a": 0}); 10_000]),
                "it is over the limit of 4 MiB of parsed size for an object",
            ),
        ] {
            let record = Stored(json!({"info": {}, "config": bomb})).encode().unwrap();
            assert_eq!(Stored::decode(&record, limit).await.err().unwrap().to_string(), refusal);
        }
    }
}
