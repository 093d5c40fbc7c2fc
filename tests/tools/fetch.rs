//! Downloads what the tests need and the product does not: Helm 3, an S3 server, Prometheus, helmfile, and one real
//! package to serve as a mirror. `make test` runs it first, so that the tests themselves need no network.

use std::{
    fs,
    io::{Cursor, Read},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use rattler_conda_types::{Channel, ChannelConfig};
use ring::digest::{SHA256, digest};

const HELM_3: (&str, &str) =
    ("kubernetes-helm-3.19.0-h519d9b9_0", "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899");
const HELM_4: (&str, &str) =
    ("kubernetes-helm-4.2.0-h519d9b9_0", "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b");
const SEAWEEDFS: (&str, &str) =
    ("seaweedfs-4.18-hfc2019e_0", "9267bfd6eaa3b3c0fd8278f28cca98b8f63c8593b1ab02b309aad26043445288");
const HELMFILE: (&str, &str) =
    ("helmfile-1.5.2-hfc2019e_0", "4af62a6f581b3c221948ad513ac23d125853b5c64799b98239596853d49493ea");
const PROMETHEUS: (&str, &str) =
    ("prometheus-2.34.0-ha8f183a_0", "8fa3d0b91d722c2e98ce9f74f497f9e5a7134f60cd9454766a84bd887b948954");

#[tokio::main]
async fn main() -> Result<()> {
    #[expect(deprecated, reason = "the product's own provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let folder = PathBuf::from(std::env::args_os().nth(1).context("name the folder to fill")?);
    fs::create_dir_all(folder.join("mirror/linux-64"))?;
    fs::write(folder.join(format!("mirror/linux-64/{}.conda", HELM_4.0)), download(HELM_4, "conda").await?)?;
    extract(HELM_3, "bin/helm", folder.join("helm3")).await?;
    extract(SEAWEEDFS, "bin/weed", folder.join("weed")).await?;
    extract(HELMFILE, "bin/helmfile", folder.join("helmfile")).await?;
    let older_format = download(PROMETHEUS, "tar.bz2").await?;
    unpack(bzip2::read::MultiBzDecoder::new(&older_format[..]), "bin/prometheus", folder.join("prometheus"))
}

async fn extract(package: (&str, &str), program: &str, target: PathBuf) -> Result<()> {
    let mut outer = zip::ZipArchive::new(Cursor::new(download(package, "conda").await?))?;
    unpack(zstd::Decoder::new(outer.by_name(&format!("pkg-{}.tar.zst", package.0))?)?, program, target)
}

fn unpack(archive: impl Read, program: &str, target: PathBuf) -> Result<()> {
    let mut files = tar::Archive::new(archive);
    let found = files.entries()?.flatten().find(|file| *file.path_bytes() == *program.as_bytes());
    Ok(found.with_context(|| format!("it has no {program}"))?.unpack(target).map(drop)?)
}

async fn download((name, sha256): (&str, &str), format: &str) -> Result<Vec<u8>> {
    let channel =
        Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir("/".into())).base_url;
    let base = std::env::var("MOORAGE_MIRROR").unwrap_or(channel.to_string());
    let url = format!("{}/linux-64/{name}.{format}", base.trim_end_matches('/'));
    let client = reqwest::Client::builder().timeout(std::time::Duration::from_mins(10)).build()?;
    let bytes = client.get(url).send().await?.error_for_status()?.bytes().await?;
    ensure!(hex::encode(digest(&SHA256, &bytes)) == sha256, "{name} is not the pinned file");
    Ok(bytes.into())
}
