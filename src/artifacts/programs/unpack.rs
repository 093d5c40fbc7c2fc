//! Takes the wanted files out of a conda package whose digest has been checked.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, Read, Seek},
    path::{Path, PathBuf},
};

use super::Package;
use crate::support::digest::Digest;

type Unpacked = BTreeMap<PathBuf, (u64, Digest)>;

pub(super) fn programs(package: &Package, mut archive: File, folder: &Path) -> io::Result<Unpacked> {
    archive.rewind()?;
    let archive = BufReader::new(archive);
    if package.file.ends_with(".conda") {
        let mut zip = zip::ZipArchive::new(archive)?;
        let payload = zip.by_name(&format!("pkg-{}.tar.zst", package.name()))?;
        from_tar(package, zstd::Decoder::new(payload)?, folder)
    } else {
        from_tar(package, bzip2::bufread::MultiBzDecoder::new(archive), folder)
    }
}

fn from_tar(package: &Package, tar: impl Read, folder: &Path) -> io::Result<Unpacked> {
    let mut unpacked = Unpacked::new();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let inside = entry.path()?.into_owned();
        let wanted = package.programs.values().any(|program| inside.starts_with(program));
        entry.set_mask(0o022);
        if wanted && entry.header().entry_type().is_file() && entry.unpack_in(folder)? {
            let file = File::open(folder.join(&inside))?;
            file.sync_all()?;
            unpacked.insert(inside, (entry.size(), Digest::of_reader(file)?));
        }
    }
    match package.programs.values().find(|program| !folder.join(program).exists()) {
        Some(absent) => Err(io::Error::other(format!("it does not hold {}", absent.display()))),
        None => Ok(unpacked),
    }
}
