//! Reading a metrics page.

use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

/// GETs a path from a loopback port, and returns the status and body.
pub async fn http_get(port: u16, path: &str) -> io::Result<(u16, String)> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await?;
    let parts = response.split_once("\r\n\r\n");
    let parsed =
        parts.and_then(|(head, body)| Some((head.split(' ').nth(1)?.parse().ok()?, body.into())));
    parsed.ok_or_else(|| io::Error::other(format!("not HTTP: {response:?}")))
}

/// A page in Prometheus's text format.
#[derive(Debug)]
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series that a selector such as `name` or `name{a="b",c="d"}` matches, or
    /// `None` if there are none.
    pub fn get(&self, selector: &str) -> Option<f64> {
        fn split(series: &str) -> (&str, Vec<&str>) {
            let (name, labels) = series.split_once('{').unwrap_or((series, ""));
            (name, labels.trim_end_matches('}').split_terminator(',').collect())
        }
        let (name, wanted) = split(selector);
        let samples = self.0.lines().filter_map(|line| line.rsplit_once(' '));
        let matching = samples.filter(|(series, _)| {
            let (other, labels) = split(series);
            other == name && wanted.iter().all(|label| labels.contains(label))
        });
        matching.filter_map(|(_, value)| value.parse().ok()).reduce(|sum: f64, value| sum + value)
    }
}
