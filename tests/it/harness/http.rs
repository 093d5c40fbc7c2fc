//! Just enough of an HTTP server to stand for a mirror, a proxy or a webhook.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
};

use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivatePkcs8KeyDer};

pub struct Request {
    pub target: String,
    pub body: Vec<u8>,
}

pub fn serve(listener: TcpListener, answer: impl Fn(Request) -> Vec<u8> + Send + Sync + 'static) {
    accept(listener, move |stream| exchange(stream, &answer));
}

/// Returns the certificate that clients must trust.
pub fn serve_tls(
    listener: TcpListener,
    name: &str,
    answer: impl Fn(Request) -> Vec<u8> + Send + Sync + 'static,
) -> String {
    let issued = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
    #[expect(deprecated, reason = "the product's own provider")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![issued.cert.der().clone()], key.into());
    let config = Arc::new(config.unwrap());
    accept(listener, move |stream| {
        exchange(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream), &answer)
    });
    issued.cert.pem()
}

fn accept(listener: TcpListener, handle: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) {
    let handle = Arc::new(handle);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let handle = handle.clone();
            std::thread::spawn(move || handle(stream));
        }
    });
}

fn exchange(stream: impl Read + Write, answer: impl Fn(Request) -> Vec<u8>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<_> =
        stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    let length =
        head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body)?;
    let body = answer(Request { target: target.into(), body });
    let head = format!(
        "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    stream.get_mut().write_all(&[head.into_bytes(), body].concat())?;
    stream.get_mut().flush()
}
