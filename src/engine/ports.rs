//! TCP ports: holding free ones, and saying who has a busy one.

use std::{
    fs, io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::{Path, PathBuf},
};

use tokio::net::TcpSocket;

use crate::support::{files, process::Process};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{user} cannot listen on {address}: the port is in use by {holder}. Stop that, or {remedy}")]
    Busy { user: &'static str, address: SocketAddr, holder: String, remedy: &'static str },
    #[error("{user} cannot listen on {address}; {remedy}")]
    Unusable { user: &'static str, address: SocketAddr, remedy: &'static str, source: io::Error },
    #[error("cannot find a free port on the loopback address")]
    NoneFree(#[source] io::Error),
}

/// Binds `address` for `user`. `remedy` says what else one can do if that fails.
pub fn listen(user: &'static str, address: SocketAddr, remedy: &'static str) -> Result<TcpListener, Error> {
    TcpListener::bind(address).map_err(|source| match source.kind() {
        io::ErrorKind::AddrInUse => {
            let holder = holder(address.port()).unwrap_or_else(|| "another program".into());
            Error::Busy { user, address, holder, remedy }
        }
        _ => Error::Unusable { user, address, remedy, source },
    })
}

fn holder(port: u16) -> Option<String> {
    const LISTENING: &str = "0A";
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"]
        .map(|table| fs::read_to_string(table).unwrap_or_default())
        .concat();
    let socket = tables.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, _, _, _, _, _, inode, ..] if local.ends_with(&format!(":{port:04X}")) => {
            Some(PathBuf::from(format!("socket:[{inode}]")))
        }
        _ => None,
    })?;
    let holds_it = |process: &Path| {
        let open = files::list(&process.join("fd")).unwrap_or_default();
        open.iter().any(|file| fs::read_link(file).is_ok_and(|target| target == socket))
    };
    let pid = Process::find(holds_it).first()?.pid;
    Some(format!("{} (process {pid})", fs::read_to_string(format!("/proc/{pid}/comm")).ok()?.trim()))
}

/// A loopback port that the kernel gives to no one else while this lives, even between a part's restarts.
///
/// The socket is bound but never listens, which still lets a server that sets `SO_REUSEADDR` take the port.
pub struct Reserved {
    _socket: TcpSocket,
    pub address: SocketAddr,
}

impl Reserved {
    pub fn new() -> Result<Self, Error> {
        let reserve = || {
            let socket = TcpSocket::new_v4()?;
            socket.set_reuseaddr(true)?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            Ok(Self { address: socket.local_addr()?, _socket: socket })
        };
        reserve().map_err(Error::NoneFree)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_reserved_port_takes_one_listener_whose_rival_is_told_who_has_it() {
        let reserved = Reserved::new().unwrap();
        let _first = listen("first", reserved.address, "").unwrap();
        let error = listen("second", reserved.address, "move").unwrap_err().to_string();
        assert!(error.contains(&format!("(process {})", std::process::id())), "{error}");
    }
}
