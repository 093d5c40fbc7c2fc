//! A real Prometheus on a test host, which scrapes whatever the test publishes.

use std::sync::{Arc, Mutex};

use super::{
    Host,
    http::{self, Reply},
    tools,
};

pub struct Prometheus<'a> {
    host: &'a Host,
    pub url: String,
    exposition: Arc<Mutex<String>>,
}

impl<'a> Prometheus<'a> {
    /// On a loopback port that no other test on the host uses.
    pub fn start(host: &'a Host, port: u16) -> Self {
        let (listener, exposition) = (host.listen("127.0.0.1:0"), Arc::new(Mutex::new(String::new())));
        let (target, served, name) =
            (listener.local_addr().unwrap(), exposition.clone(), format!("prometheus-{port}"));
        http::serve(listener, move |_| Reply {
            content_type: "text/plain".into(),
            ..served.lock().unwrap().clone().into_bytes().into()
        });
        host.write(
            &format!("{name}.yaml"),
            &format!("{{global: {{scrape_interval: 1s}}, scrape_configs: [{{job_name: test, static_configs: [{{targets: ['{target}']}}]}}]}}"),
        );
        let program = tools().join("prometheus");
        host.spawn(&name, &format!("exec {} --config.file {name}.yaml --storage.tsdb.path {name} --web.listen-address 127.0.0.1:{port}", program.display()));
        Self { host, url: format!("http://127.0.0.1:{port}"), exposition }
    }

    /// Replaces the metrics, which are in the text format. Returns once they have been scraped.
    #[track_caller]
    pub fn publish(&self, metrics: &str) {
        let edition = fastrand::u32(..);
        *self.exposition.lock().unwrap() = format!("edition {edition}\n{metrics}\n");
        self.host
            .until(&format!("curl -sf {}/api/v1/query?query=edition", self.url), &format!("\"{edition}\""));
    }
}
